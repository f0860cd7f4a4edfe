"""Runs the examples of the README, of docs/ and of specs/, and compares what they print with what the page shows.

A page runs from top to bottom as one bash session, in a new folder with a copy of specs/ and protocols/.

- In a `console` block, each `$ command` is run. The lines under it are its output, with standard error.
  `...` stands for any text within a line or, alone, for any number of lines.
- A `python` block is run as a script. A `text` block right after it is its output.
- `<!-- file: NAME -->` before a block saves it as that file, and `<!-- not run: REASON -->` passes over it.
- `<!-- needs: PROGRAM -->` skips the page where that program or Python package is missing.
"""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

from planner.cli import COMMANDS
from planner.cli.app import start
from tests.paths import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("specs/**/*.md")])
BLOCK = re.compile(r"^(?:<!-- (file|not run): ([^\n]*?) -->\n+)?```(\w*)[^\n]*\n(.*?)^```$", re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
SEPARATOR = "\x1e"


class Example(NamedTuple):
    line: int
    command: str
    output: str


def examples(text):
    for block in BLOCK.finditer(text):
        directive, name, language, body = block.groups()
        line = text.count("\n", 0, block.start(4)) + 1
        if directive == "file":
            save = f"mkdir -p {shlex.quote(os.path.dirname(name) or '.')}; printf %s {shlex.quote(body)}"
            yield Example(line, f"{save} > {shlex.quote(name)}", "")
        elif not directive and language == "console":
            assert body.startswith("$ "), f"line {line}: a console block begins with a command"
            for command in COMMAND.finditer(body):
                yield Example(line + body.count("\n", 0, command.start()), *command.groups())
        elif not directive and language == "python":
            shown = re.compile(r"\n+```text\n(.*?)^```$", re.M | re.S).match(text, block.end())
            command = f"python -u -c {shlex.quote(body)} && echo succeeded"
            yield Example(line, command, (shown[1] if shown else "...\n") + "succeeded\n")


def matches(shown, printed):
    patterns = [
        r"(?:.*\n)*?" if line.strip() == "..." else ".*".join(map(re.escape, line.rstrip().split("..."))) + r" *\n"
        for line in shown.rstrip().splitlines()
    ]
    return re.fullmatch("".join(patterns), printed.rstrip() + "\n" * bool(printed.strip())) is not None


def run_session(commands, folder):
    """The output of each command. Each sees the `$?` of the one before it."""
    script = "".join(f"{command}\nstatus=$?; printf '{SEPARATOR}'; (exit $status)\n" for command in commands)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    private = {"DYLOG_JOURNAL": str(folder.parent / "journal.db"), "DYLOG_KEY_FILE": str(folder.parent / "key")}
    log = folder.parent / "output"
    with log.open("wb") as output:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env=os.environ | {"PATH": path, "PYTHONUTF8": "1"} | private,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        shell.wait(timeout=300)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # what the page left running in the background
    return log.read_text(encoding="utf-8").split(SEPARATOR)[:-1]


def mismatches(text, scratch):
    found, folder = list(examples(text)), scratch / "page"
    for name in ("specs", "protocols"):
        shutil.copytree(ROOT / name, folder / name)
    printed = run_session([example.command for example in found], folder)
    assert len(printed) == len(found), f"the session ended at line {found[len(printed)].line}"
    return [
        f"line {example.line}: $ {example.command}\n--- the page shows\n{example.output}--- it printed\n{output}"
        for example, output in zip(found, printed, strict=True)
        if not matches(example.output, output)
    ]


def page_id(page):
    return str(page.relative_to(ROOT))


needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="the examples are written for bash")


@pytest.mark.slow
@needs_bash
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page.read_text("utf-8")))], ids=page_id)
def test_examples_print_what_the_page_shows(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for program in re.findall(r"<!-- needs: (\S+) -->", text):
        if not (shutil.which(program) or find_spec(program)):
            pytest.skip(f"{program} is not installed")
    if wrong := mismatches(text, tmp_path):
        pytest.fail("\n".join(wrong), pytrace=False)


@needs_bash
def test_a_wrong_example_is_noticed(tmp_path):
    page = (
        "```console\n$ echo one; false\no...\n$ echo $?\n1\n$ echo two\nthree\n$ echo unshown\n```\n"
        "```python\nraise SystemExit(1)\n```\n"
        "```python\nprint(1)\n```\n\n```text\n2\n```\n"
    )
    assert [wrong.split(":")[0] for wrong in mismatches(page, tmp_path)] == ["line 6", "line 8", "line 11", "line 14"]


def leads_somewhere(target, anchor):
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose)
    assert [link for link in links if not leads_somewhere(page.parent / (link[0] or page.name), link[1])] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/**/*.md") if f"({page_id(page)})" not in readme] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_option_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        start(COMMANDS, [command, "--help"])
    options = set(re.findall(r"--[a-z][a-z-]+", capsys.readouterr().out)) - {"--help"}
    words = set(re.findall(r"--[a-z][a-z-]+", "".join(page.read_text(encoding="utf-8") for page in PAGES)))
    assert f"`dylog {command}" in (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")
    assert options - words == set()


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`([\w/]+/(?:\w+\.py)?)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 30
    assert [name for name in named if not ((ROOT / "planner" / name).exists() or (ROOT / name).exists())] == []

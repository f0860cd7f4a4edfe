import os
import subprocess
import sys

import pytest

from planner.language import limits, load, load_text, read_file
from planner.language.syntax import parser
from planner.model.diagnostics import DylogError, Source
from planner.model.logic.terms import Struct

SPEC = "agent me.\n% café\nbuy causes ticket.\nquery q: do buy\n  goal ticket.\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return run


@pytest.mark.parametrize("saved", ["\ufeff" + SPEC, SPEC.replace("\n", "\r\n"), SPEC.replace("\n", "\r")])
def test_a_file_reads_the_same_however_it_was_saved(write, saved):
    assert load(write("a.dylog", saved)).sources[0].text == load_text(saved).sources[0].text == SPEC


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\x89PNG\r\n", "not UTF-8"),
        (SPEC.encode("utf-16"), "not UTF-8"),
        ("agent me.".encode("utf-16-le"), "not UTF-8"),
        (b" " * (limits.FILE_CHARACTERS + 1), "too large"),
        (b"", "whose view"),
    ],
    ids=["picture", "utf-16", "utf-16 without a mark", "large", "empty"],
)
def test_unreadable_files(write, content, words):
    with pytest.raises(DylogError, match=words):
        load(write("a.dylog", content))


@pytest.mark.parametrize(
    ("use", "words"),
    [
        ('"shpo.dylog"', "did you mean `shop.dylog`"),
        ('"."', "is a folder"),
        (r'"a\u0000"', "cannot be the name"),
        ("shop", 'use "shop.dylog"'),
        ("yes_no_qeury", "did you mean `yes_no_query`"),
    ],
)
def test_a_bad_use_is_reported_where_it_stands(write, use, words):
    write("shop.dylog", "")
    with pytest.raises(DylogError, match=rf"^a\.dylog:2:5: .*{words}"):
        load(write("a.dylog", f"agent me.\nuse {use}."))


def test_a_use_of_a_pipe_does_not_block(write):
    os.mkfifo("pipe")
    with pytest.raises(DylogError, match="not an ordinary file"):
        load(write("a.dylog", 'agent me. use "pipe".'))


def test_each_file_is_read_once_whatever_the_way_to_it(write):
    write("lib/b.dylog", 'use "../a.dylog". use "b.dylog". use yes_no_query. p is send(self, b).')
    os.symlink("lib", "link")
    spec = 'agent me. message send(A, B). p is skip. use "lib/b.dylog". use "link/b.dylog". use speech_acts. p is p.'
    theory = load(write("./a.dylog", spec))
    library = ["protocols/yes_no_query.dylog", "protocols/speech_acts.dylog"]
    assert [source.name for source in theory.sources] == ["a.dylog", "lib/b.dylog", *library]
    assert [source.is_library for source in theory.sources] == [False, False, True, True]
    assert [clause.body.span.text for clause in theory.procedures["p", 0]] == ["skip", "send(self, b)", "p"]
    assert theory.procedures["p", 0][1].body.term.args[0] is Struct("me")


def test_a_spec_may_build_on_another_of_the_same_agent(write):
    write("base.dylog", SPEC)
    assert list(load(write("a.dylog", 'agent me. use "base.dylog". query mine: do buy.')).queries) == ["mine"]
    with pytest.raises(DylogError, match=r"base\.dylog:1:1: .*one agent"):
        load(write("a.dylog", 'agent you. use "base.dylog".'))
    with pytest.raises(DylogError, match="whose view"):
        load(write("a.dylog", 'use "base.dylog".'))


def test_a_loader_is_told_who_asks_for_what():
    asked = []

    def read(name, user, library):
        asked.append((name, user and user.name, library))
        return read_file(name, user, library) if library else Source(name, texts[name])

    texts = {"top": 'agent me. use "part".', "part": "use speech_acts."}
    load("top", read)
    assert asked == [("top", None, False), ("part", "top", False), ("speech_acts", "part", True)]


def test_an_endless_chain_of_files_is_refused():
    with pytest.raises(DylogError, match=f"at most {limits.FILES} files"):
        load("x", lambda name, user, library: Source(name, f'agent me. use "{name}x".'))


def test_the_parser_table_is_not_cached_where_it_cannot_be_written(monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert parser._cache_file() is False


def test_a_damaged_parser_table_is_built_again(tmp_path):
    table = tmp_path / "table"
    script = (
        "import sys; from planner.language import load_text; from planner.language.syntax import parser;"
        "parser._cache_file = lambda: sys.argv[1];"
        "print(load_text('agent me.').agent)"
    )
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script, table], capture_output=True, text=True, check=True)
        assert (done.stdout, done.stderr) == ("me\n", "")
        table.write_bytes(table.read_bytes()[:5000])

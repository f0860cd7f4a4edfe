"""`dylog protocols`: lists the library of protocols, or shows one."""

import re
from typing import Annotated

import typer

from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import Json
from planner.language.files import SUFFIX, library_names, read_file

_EXAMPLE = re.compile(r"^%     (\w+\(.*\))$", re.MULTILINE)


def protocols(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this one in full.")] = None,
    as_json: Json = False,
) -> Status:
    """List the protocols that `use NAME.` can name, or show one."""
    names = library_names() if name is None else [name.removesuffix(SUFFIX)]
    texts = {each: read_file(each, library=True).text for each in names}
    if as_json:
        records = [
            {"name": each, "about": _about(text), "roles": _EXAMPLE.findall(text)} for each, text in texts.items()
        ]
        console.print_json({"protocols": records if name is None else [records[0] | {"text": texts[names[0]]}]})
    elif name is None:
        console.print_out(*[f"{each:<{max(map(len, names))}}  {_about(text)}" for each, text in texts.items()])
    else:
        console.print_out(*texts[names[0]].splitlines())
    return Status.OK


def _about(text: str) -> str:
    """The first sentence of the opening comment."""
    comment = " ".join(line.removeprefix("%").strip() for line in text.split("\n\n")[0].splitlines() if line[:1] == "%")
    return re.split(r"(?<=\.) ", comment)[0]

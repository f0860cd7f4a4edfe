"""`dylog init`: writes a first spec, and replies to rehearse it with."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from planner.cli import console
from planner.model.diagnostics import Diagnostic, DylogError

_SPEC = """\
% A buyer asks a shop for a price, and orders if it can afford to. A spec is the view of one agent.
agent buyer.

% Inputs get their values when a plan is run, so a proof covers all values.
input budget: 0..1000.
input address: text.

% The first two arguments of a message are its sender and its receiver.
message ask(From, To, Item).
message offer(From, To, Price).
message sold_out(From, To).
message order(From, To, Price, Address).
message decline(From, To).

% What the shop may answer, and what the buyer believes once it has ordered.
ask(self, shop, _) expects offer(shop, self, Price: 1..500) | sold_out(shop, self).
order(self, shop, Price, _) causes ordered(Price).

% `;` means "then", and `|` means "or".
buy(Item) is
    ask(self, shop, Item);
    (   offer(shop, self, Price: 1..500);
        if Price <= $budget then order(self, shop, Price, $address) else decline(self, shop) end
    |   sold_out(shop, self)
    ).

% To see a property fail, change `<=` above to `>=`.
query purchase:
    do buy(kettle)
    never ordered(Price), Price > $budget as "The buyer never overpays"
    always learns(shop, $address) implies ordered(_) as "Only an order reveals the address"
    sometimes ordered(_).
"""
_REPLIES = "% What the shop says in a rehearsal.\noffer(shop, buyer, 120)\n"
_NEXT = (
    "dylog verify buyer.dylog",
    "dylog plan buyer.dylog -o plan.json",
    "dylog run plan.json --input budget=150 --input address=home --replies shop.replies",
)


def init(
    folder: Annotated[str, typer.Argument(metavar="[FOLDER]", help="It is made if it is not there.")] = ".",
) -> None:
    """Write a first spec to verify, plan and run. No file is overwritten."""
    files = {Path(folder, "buyer.dylog"): _SPEC, Path(folder, "shop.replies"): _REPLIES}
    if taken := [file for file in files if os.path.lexists(file)]:
        hint = "name another folder, as in `dylog init first`"
        raise DylogError(Diagnostic(f"`{taken[0]}` is there already, so nothing was written", hint=hint))
    Path(folder).mkdir(parents=True, exist_ok=True)
    for file, text in files.items():
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
        console.print_out(f"wrote {file}")
    commands = _NEXT if Path(folder) == Path() else (f"cd {shlex.quote(folder)}", *_NEXT)
    console.print_out("Now try:", *[f"  {command}" for command in commands])

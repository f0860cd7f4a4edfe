"""The symbol table: gives each source, operation, step, input and block a distinct name in the language."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

from planner.importers.arazzo.document.catalog import Service
from planner.importers.arazzo.frontend.cfg import CallSite
from planner.importers.arazzo.ir.input_leaves import CREDENTIALS, Leaf

_RESERVED = (
    "self skip if then else end while do for in not and or implies mod is true false null other int bool text fresh "
    "done topic after learns came_from agent use input initially secret assumable message names local chance query "
    "given goal always never sometimes hides from except terminates minimize cost costs expects possible causes may "
    "cause senses workflow computed begin succeed unsure unavailable finish stop give_up reaches output party "
    "called called_twice succeeded succeeded_twice completed"
)


def _word(text: str) -> str:
    word = re.sub(r"[^A-Za-z0-9_]+", "_", text).strip("_")[:60]
    return word if word[:1].isalpha() else f"x{word}"


def _name(text: str) -> str:
    return re.sub(r"^[A-Z]+(?![a-z])|^[A-Z]+(?=[A-Z])|^[A-Z]", lambda match: match[0].lower(), _word(text))


def atom(text: str) -> str:
    """`BnplApi` is `bnplApi`, `PAR` is `par` and `get-token` is `get_token`."""
    word = _name(text)
    return f"{word}_" if word in _RESERVED.split() else word


def variable(text: str) -> str:
    word = "".join([part[:1].upper() + part[1:] for part in _word(text).split("_")])
    return f"{word}_" if word in ("B", "M", "U") else word  # these are operators


def input_name(dotted: str) -> str:
    return _name(dotted.replace("*", "rest").removeprefix(f"{CREDENTIALS}."))


class NameAllocator:
    """Gives each thing a name of its own: the one that it asks for or, if that is taken, that with a number."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.of: dict[Hashable, str] = {}
        self._taken = set(taken)

    def allocate(self, thing: Hashable, wanted: str) -> str:
        if thing not in self.of:
            options = (wanted if n == 1 else f"{wanted}_{n}" for n in count(1))
            self.of[thing] = next(name for name in options if name not in self._taken)
            self._taken.add(self.of[thing])
        return self.of[thing]


UNSET = "unset"


@dataclass(frozen=True)
class OperationParty:
    """An operation that a property takes for a party. The spec tells that party all that the operation is sent."""

    service: Service
    operation: str

    def is_called_by(self, site: CallSite) -> bool:
        return site.service is self.service and site.operation.name == self.operation

    def may_be_called_by(self, site: CallSite) -> bool:
        """A step whose operation was not found could mean any, unless both are known by an id alone."""
        if site.service is not self.service or site.operation.method:
            return False
        return self.service.description is not None or bool(site.operation.path) or " /" in self.operation


@dataclass
class SymbolTable:
    """With `fluents`, laws record what a policy may ask about. With `outputs`, a workflow works out its own."""

    fluents: bool
    outputs: bool
    operation_parties: Sequence[OperationParty] = ()
    calls: NameAllocator = field(default_factory=NameAllocator)
    inputs: NameAllocator = field(default_factory=lambda: NameAllocator([UNSET]))
    parties: NameAllocator = field(default_factory=NameAllocator)

    def call(self, thing: Hashable, wanted: str) -> str:
        """The name of a procedure, a message or an action."""
        return self.calls.allocate(thing, atom(wanted))

    def input(self, leaf: Leaf) -> str:
        return self.inputs.allocate(leaf, input_name(leaf.name))

    def source(self, service: Service) -> str:
        return self.parties.allocate(service, atom(service.name))

    def operation(self, name: str) -> str:
        return self.parties.allocate(("operation", name), atom(name))

    def step(self, name: str) -> str:
        return self.parties.allocate(("step", name), atom(name))

    def of_site(self, site: CallSite) -> list[str]:
        """All that a policy may call it by."""
        names = [self.step(site.name), self.operation(site.operation.name), self.source(site.service)]
        return list(dict.fromkeys(names))

    def name_parties(self, sites: Sequence[CallSite]) -> None:
        """Operations choose before steps. A step shares the name of an operation if the two are always one call."""
        for site in sites:
            self.operation(site.operation.name)
        mixed = {n for s in sites if atom(s.name) != atom(s.operation.name) for n in (s.name, s.operation.name)}
        for site in sites:
            if not {site.name, site.operation.name} & mixed:
                self.parties.of.setdefault(("step", site.name), self.operation(site.operation.name))
            self.step(site.name)

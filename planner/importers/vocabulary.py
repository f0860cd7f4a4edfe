"""What the workflows of one spec share: their names for inputs, parties and steps."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from planner.importers.catalog import Service
from planner.importers.graph import Site
from planner.importers.inputs import Leaf
from planner.importers.naming import Names, atom, input_name

UNSET = "unset"


@dataclass(frozen=True)
class Watched:
    """An operation that a property takes for a party. The spec tells that party all that the operation is sent."""

    service: Service
    operation: str

    def is_called_by(self, site: Site) -> bool:
        return site.service is self.service and site.operation.name == self.operation

    def may_be_called_by(self, site: Site) -> bool:
        """A step whose operation was not found could mean any, unless both are known by an id alone."""
        if site.service is not self.service or site.operation.method:
            return False
        return self.service.description is not None or bool(site.operation.path) or " /" in self.operation


@dataclass
class Vocabulary:
    """With `fluents`, laws record what a policy may ask about. With `outputs`, a workflow works out its own."""

    echoing: frozenset[Service]
    fluents: bool
    outputs: bool
    watched: Sequence[Watched] = ()
    calls: Names = field(default_factory=Names)
    inputs: Names = field(default_factory=lambda: Names([UNSET]))
    parties: Names = field(default_factory=Names)

    def call(self, thing: Hashable, wanted: str) -> str:
        """The name of a procedure, a message or an action."""
        return self.calls.give(thing, atom(wanted))

    def input(self, leaf: Leaf) -> str:
        return self.inputs.give(leaf, input_name(leaf.name))

    def source(self, service: Service) -> str:
        return self.parties.give(service, atom(service.name))

    def operation(self, name: str) -> str:
        return self.parties.give(("operation", name), atom(name))

    def step(self, name: str) -> str:
        return self.parties.give(("step", name), atom(name))

    def of_site(self, site: Site) -> list[str]:
        """All that a policy may call it by."""
        names = [self.step(site.name), self.operation(site.operation.name), self.source(site.service)]
        return list(dict.fromkeys(names))

    def name_parties(self, sites: Sequence[Site]) -> None:
        """Operations choose before steps. A step shares the name of an operation if the two are always one call."""
        for site in sites:
            self.operation(site.operation.name)
        mixed = {n for s in sites if atom(s.name) != atom(s.operation.name) for n in (s.name, s.operation.name)}
        for site in sites:
            if not {site.name, site.operation.name} & mixed:
                self.parties.of.setdefault(("step", site.name), self.operation(site.operation.name))
            self.step(site.name)

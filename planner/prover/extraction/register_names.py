"""Names for the registers of a plan, in the words of the spec."""

from __future__ import annotations

from functools import cached_property

from planner.language.patterns import strip_prefixes
from planner.model.ast.theory import DONE
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.formulas import Symbol, symbols
from planner.model.logic.terms import Struct, Term
from planner.model.semantics.store import HAPPENED, is_belief
from planner.symbolic.cfa.graph import Graph, Location
from planner.symbolic.cfa.symbolic_values import unknowns_in


class RegisterNames:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._joins = {phi: at for at in graph.locations for phi in at.phis}

    def plain(self, symbol: Symbol) -> str:
        """The variable that the value came in or is held in, or else the fluent or the step that it stands for."""
        name = symbol.hint if symbol.hint[:1].isupper() else self._variable(symbol)
        name = name or "".join([term.name.title().replace("_", "") for term in self._subjects(symbol)[:1]])
        return name if name[:1].isupper() and name.isidentifier() else "Flag" if symbol.kind == "bool" else "Value"

    def others(self, symbol: Symbol) -> list[str]:
        """For where one name will not do for two values: `Best`, `Price_ann`, `Price_kettle`, `Price_quote`."""
        name, agent = self.plain(symbol), self.graph.machine.theory.agent
        words = []
        for term in self._subjects(symbol):
            fixed = [t.show(arg) for arg in term.args if arg is not agent and not t.flags_of(arg)]
            fixed = [word for word in fixed if f"_{word}".isidentifier()] or [term.name]
            words.append((fixed[0], fixed[-1], term.name))
        agreed = [same[0] if len(set(same)) == 1 else "" for same in zip(*words, strict=True)] or [""] * 3
        return [self._variable(symbol) or name, *[f"{name}_{word}" if word.isalnum() else name for word in agreed]]

    def _variable(self, symbol: Symbol) -> str:
        """The variable of the program that holds a phi symbol."""
        code = self.graph.machine.code
        goals = self._joins[symbol].state.point.threads if symbol in self._joins else {}
        held = [
            name
            for goal in goals
            for place, frame in code.frames(goal)
            for name, value in zip(code.names(place), frame.args, strict=False)
            if name[:1].isupper() and _holds(value, symbol)
        ]
        return held[0] if held else ""

    def _subjects(self, symbol: Symbol) -> list[Struct]:
        """The fluent that a phi symbol was made for, or else the events that the value may have come in."""
        if facts := _facts_for(self._joins[symbol], symbol) if symbol in self._joins else []:
            return facts[:1]
        return [self._events[source] for source in reachable([symbol], self._sources) if source in self._events]

    def _sources(self, symbol: Symbol) -> list[Symbol]:
        edges = self._joins[symbol].incoming if symbol in self._joins and symbol.kind != "bool" else []
        return symbols([edge.assign[symbol] for edge in edges if symbol in edge.assign])

    @cached_property
    def _events(self) -> dict[Symbol, Struct]:
        return {pick: t.plain_struct(edge.event.term) for edge in self.graph.edges if edge.event for pick in edge.picks}


def _holds(term: Term, symbol: Symbol) -> bool:
    return symbol in symbols([leaf.value for leaf in unknowns_in(term)])


def _facts_for(join: Location, symbol: Symbol) -> list[Struct]:
    facts = [fact for fact, guard in join.state.point.store if guard is symbol or _holds(fact, symbol)]
    fluents = [strip_prefixes(t.plain(f.args[-1])) for f in facts if is_belief(f) or f.name == HAPPENED]
    fluents = [each.args[0] if isinstance(each, Struct) and each.key == DONE else each for each in fluents]
    return [fluent for fluent in fluents if isinstance(fluent, Struct)]

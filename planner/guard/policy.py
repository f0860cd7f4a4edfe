"""A policy, made ready for checking calls: its tools, with what the rules and laws of each read and change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from planner.guard import footprints
from planner.guard.footprints import Access
from planner.importers.services import services_of
from planner.importers.services.binding import INVALID, reply_name
from planner.language.patterns import conjuncts, is_named, may_match, subsumes
from planner.language.policies.checks import other_steps
from planner.language.policies.lookups import guarded_calls
from planner.language.policies.verdict_sources import (
    Sources,
    VerdictSources,
    befores_as_rules,
    claims_as_rules,
    needs_exact_origins,
)
from planner.language.static import read_write_sets
from planner.language.static.read_write_sets import ANYTHING, WHAT_WAS_TOLD, overlap
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Type, Var
from planner.model.semantics.context import follows_data

OFFER = "tools offered"
"""Stands in place of a tool's name for the verdict that is the list of tools."""


@dataclass(frozen=True, eq=False)
class Tool:
    """The sets hold fluents and events. `reads` has all that decides a call."""

    name: str  # as the service spells it
    head: Struct
    arguments: Type
    rules: tuple[n.Rule, ...]  # the `tell` rules, and each `before` as one
    reads: set[Key]
    writes: set[Key]
    reply_reads: set[Key]
    reply_writes: set[Key]
    reply_effects: set[Key]  # without what the look-ups of its laws change
    is_look_up: bool
    making: Access  # all that must commute with the replies that a call overtakes
    making_nested: Access  # the same for a call in the middle of another
    replying: Access

    def call(self, arguments: Term) -> Struct:
        return Struct(self.head.name, (*self.head.args[:2], arguments))

    def must_wait_for(self, pending: Tool, is_nested: bool) -> bool:
        return not (self.making_nested if is_nested else self.making).commutes_with(pending.replying)

    def reply_follows(self, pending: Tool) -> bool:
        """Whether its reply must be taken in after the reply to that earlier call."""
        return not self.replying.commutes_with(pending.replying)


class Policy:
    def __init__(self, theory: n.Theory, query: n.Query) -> None:
        self.theory, self.query = theory, query
        self._known_reads: dict[n.Condition | None, set[Key]] = {}
        self.invariants = [p for p in query.properties if p.kind in ("always", "never") and not _is_before(p)]
        self.goals = [prop for prop in query.properties if prop.kind == "goal"]
        self.follows_data = follows_data(theory, [query])
        self.needs_exact_origins = needs_exact_origins(theory)
        self._befores = befores_as_rules(query)
        guarded = {call.args[1] for call in guarded_calls(theory)}
        self.tools: Mapping[str, Tool] = {
            tool.name: self._tool(tool.name, Struct(message, (theory.agent, Struct(name), Var("Call"))))
            for name, service in services_of(theory).items()
            for message, tool in (service.tools.items() if Struct(name) in guarded else ())
        }
        if not self.tools:
            hint = 'write `use "tools.json" as shop.` and `query policy: do any_calls(shop).`'
            raise DylogError(Diagnostic(f"{theory.sources[0].name} guards no tools", hint=hint))
        if problems := list(other_steps(theory, query)):
            raise DylogError(problems)
        self.by_message = {tool.head.name: tool for tool in self.tools.values()}

    def _tool(self, name: str, head: Struct) -> Tool:
        theory, reply = self.theory, Struct(reply_name(head.name), (head.args[1], head.args[0], Var("S"), Var("B")))
        rules = [*theory.tell.get(head.key, ()), *self._requirements(head.key)]
        asked = Access(self._reads([rule.condition for rule in rules]))
        call = footprints.with_look_ups(theory, asked | footprints.of_event(theory, head.key))
        effects = footprints.of_event(theory, reply.key)
        result = footprints.with_look_ups(theory, effects)
        claims = [self._reads([prop.condition]) for prop in (*self.invariants, *self.goals)]
        judged = [claim for claim in claims if overlap(claim, call.writes | result.writes | {WHAT_WAS_TOLD})]
        # The clock is not read again for the reply. And the proof of each query takes it to have been read.
        timed = result.reads | footprints.seen_by_properties(theory, call.writes | result.writes | {WHAT_WAS_TOLD})
        timed |= footprints.seen_by_goals(theory)
        read = call.reads.union(*judged, timed & {n.NOW})
        if n.NOW in read:  # to read the clock is to move it on
            call |= footprints.of_event(theory, n.NOW)
        is_look_up = any(source.step.key == head.key for source in theory.comes_from.values())
        kind = theory.messages[head.key].forms[0][-1]
        sets = read | call.reads, call.writes, result.reads, result.writes, effects.writes
        return Tool(name, head, kind, tuple(rules), *sets, is_look_up, *self._accesses(call, result, reply))

    def _accesses(self, call: Access, result: Access, reply: Struct) -> tuple[Access, Access, Access]:
        """Each call carries what the model has been shown, and each reply adds to that.

        A reply can be held back from the state but not from the model, so a call also answers for what properties see
        of its reply. A `learns` of a variable counts as reading anything. A nested call is spared that, as it could
        never be made. A proof has no step after a reply that stalls, so such a reply commutes with nothing.
        """
        theory, told = self.theory, {WHAT_WAS_TOLD}
        seen = footprints.seen_by_properties(theory, call.writes | result.writes | told)
        seen = seen | told if self.needs_exact_origins else seen - told
        making, nested = [call | Access(read, told) for read in (seen, seen - {ANYTHING})]
        written = told | {ANYTHING} if self._may_stall(reply) else told
        return making, nested, result | Access(footprints.seen_at(theory, result.writes), written)

    def _may_stall(self, reply: Struct) -> bool:
        laws = [law for law in self.theory.effects.get(reply.key, ()) if may_match(law.head.args[2], Struct(INVALID))]
        return overlap(self._reads([law.condition for law in laws]), set(self.theory.comes_from))

    def _requirements(self, key: Key) -> list[n.Rule]:
        return [rule for rule in self._befores if rule.head.key == key]

    def _reads(self, read: Iterable[n.Condition | None]) -> set[Key]:
        return read_write_sets.reads(self.theory, read)

    def reads_of(self, condition: n.Condition | None) -> set[Key]:
        if condition not in self._known_reads:
            self._known_reads[condition] = self._reads([condition])
        return self._known_reads[condition]

    @cached_property
    def verdict_sources(self) -> dict[str, Sources]:
        """By the name of each call and of each other event that has laws, and for the list of tools under `OFFER`.

        Each call is judged by every invariant. To look ahead to a goal is to read the rules and laws of all tools.
        """
        sources, tools = VerdictSources(self.theory), self.tools.values()
        claims = claims_as_rules(self.theory, self.query)
        offering = [n.Rule(tool.head, part, part.span) for tool in tools for part in self.preconditions(tool)]
        laws: dict[str, list[n.Effect]] = {}  # the tool `post_reply` shares its name with the reply to `post`
        for (name, _), group in self.theory.effects.items():
            laws.setdefault(name, []).extend(group)
        found = {name: sources.of_rules(group) for name, group in laws.items()}
        for tool in tools:
            read = [each.head for each in tools] if self.goals else [tool.head]
            more: list[n.Rule | n.Effect] = [*self._requirements(tool.head.key), *claims, *laws.get(tool.head.name, ())]
            found[tool.head.name] = sources.of_calls(read, more)
        return found | {OFFER: sources.of_rules(offering)}

    @cached_property
    def key_sources(self) -> Sources:
        """Where the key of a look-up may come from, besides the call. The log does not say for which call it is.

        Where origins must be exact, the model has been shown the sources of that very call by then.
        """
        if self.needs_exact_origins:
            return Sources([], [])
        claims = [rule for tool in self.tools.values() for rule in self._requirements(tool.head.key)]
        return VerdictSources(self.theory).of_calls([tool.head for tool in self.tools.values()], claims)

    def preconditions(self, tool: Tool) -> list[n.Condition]:
        """What must hold for any call of the tool to pass: each part of a rule that can be read without the call."""
        general = [rule for rule in tool.rules if subsumes(rule.head, tool.head)]
        return [found for rule in general for part in conjuncts(rule.condition) if (found := self._relaxed(rule, part))]

    def _relaxed(self, rule: n.Rule, part: n.Condition) -> n.Condition | None:
        others = [term for other in conjuncts(rule.condition) if other is not part for term in n.terms_in(other)]
        shared = set(t.variables(rule.head, *others)).intersection(t.variables(*n.terms_in(part)))
        if not self._reads([part]).isdisjoint([*self.theory.comes_from, n.NOW]):
            return None
        if not shared:
            return part
        if not (isinstance(part, n.Holds) and is_named(part.term)) or part.term.key in self.theory.rules:
            return None
        return n.Holds(_blanked(part.term), part.span)


def title(rule: n.Rule) -> str:
    """Its name, or else its own words, which hold no value that was looked up."""
    return rule.name or " ".join(rule.span.text.removesuffix(".").split())


def _is_before(prop: n.Property) -> bool:
    return isinstance(prop.condition, n.Unmet)


def _blanked(fluent: Struct) -> Struct:
    """With a variable of its own for each argument that is no constant."""
    return Struct(fluent.name, tuple([Var("_", n) if t.flags_of(arg) else arg for n, arg in enumerate(fluent.args, 1)]))

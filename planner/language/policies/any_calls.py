"""The program behind `any_calls`: all that a guard may do, as ordinary clauses for the one step function.

The invariant: each sequence of steps that `guard.monitor` commits is a run of this program, once the calls that
overlap are put one after another. Two may overlap only where that changes nothing that a rule or a property reads.

A look-up may come at any time and for any key that is not known, since the model can cause one by a denied call.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from planner.language.policies.checks import other_steps
from planner.language.policies.demand_rules import is_unknown, with_demand_rules
from planner.language.policies.lookups import guarded_calls, is_tool, key_type, replies_to, with_lookups
from planner.language.policies.verdict_sources import (
    VerdictSources,
    befores_as_rules,
    claims_as_rules,
    needs_exact_origins,
)
from planner.language.static.read_write_sets import WHAT_WAS_TOLD, fluent_keys, reads
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.semantics.context import follows_data

_CALL, _STATUS, _RESULT = Var("Call"), Var("Status"), Var("Result")
_AGAIN = Struct(lookups.ANY_CALLS[0], (t.NIL,))


def with_any_calls(theory: n.Theory) -> n.Theory:
    """Each `any_calls` covers the tools of all the guarded services, as a guard does."""
    if not (calls := guarded_calls(theory)):
        return theory
    theory = with_lookups(theory)
    events = [key for call in calls for key in (call.key, *replies_to(theory, call))]
    events += [lookups.quiet(theory.messages[key].head).key for key in events]
    return _Writer(with_demand_rules(theory, events), calls).written()


def _statuses(theory: n.Theory, reply: Struct) -> list[Term]:
    """Of a tool's result. Each has an arm of its own, as a test after the result would merge with the next turn."""
    forms = theory.messages[reply.key].forms
    return [status for form in forms for status in form[2].members or ()] if is_tool(theory, reply.key) else []


class _Writer:
    def __init__(self, theory: n.Theory, calls: list[Struct]) -> None:
        self.theory, self.calls = theory, calls
        self.span = theory.procedures[lookups.ANY_CALLS][0].span
        self.procedures: dict[Key, list[n.Clause]] = {}
        self.messages: dict[Key, n.Message] = {}
        self.follows_data = follows_data(theory, theory.queries.values())
        self.verdicts = list(self._verdicts())
        self.shown_during = self._shown_during() if self.verdicts and needs_exact_origins(theory) else set()

    def written(self) -> n.Theory:
        theory, head = self.theory, Struct(_AGAIN.name, (Var("_"),))
        turns = [*map(self._call, self.calls), *self._look_ups(theory.comes_from), *self.verdicts]
        turns += [self._seq(*self._forget(self._questions))] if self._questions else []
        turns += [self._seq(*self._reading)] if self._reading else []
        names = [Struct(f"turn {place}") for place in range(len(turns))]
        self.procedures |= {x.key: [n.Clause(x, turn, self.span)] for x, turn in zip(names, turns, strict=True)}
        bodies = [self._seq(), *[self._seq(name, _AGAIN) for name in names]]
        self.procedures[head.key] = [n.Clause(head, body, self.span) for body in bodies]
        replies = [key for call in self.calls for key in replies_to(theory, call)]
        replies += [lookups.quiet(theory.messages[key].head).key for key in replies]
        gates = {key: [gate] for key in theory.messages if (gate := self._gate(key))}
        held_up = {call.key for call in self.calls if any(map(self._is_held_up, replies_to(theory, call)))}
        return replace(
            theory,
            procedures={**theory.procedures, **self.procedures},
            messages={**theory.messages, **self.messages},
            possible={**theory.possible, **{key: gate for key, gate in gates.items() if key not in replies}},
            told={**theory.told, **{key: gate for key, gate in gates.items() if key in replies}},
            expects={key: laws for key, laws in theory.expects.items() if key not in held_up},
            unawaited={key: laws for key, laws in theory.expects.items() if key in held_up},
            queries={name: self._as_one_loop(query) for name, query in theory.queries.items()},
        )

    def _as_one_loop(self, query: n.Query) -> n.Query:
        if any(other_steps(self.theory, query)):
            return query
        return replace(query, program=self._seq(*self._reading, _AGAIN), is_guard=True)

    @property
    def _reading(self) -> list[Struct]:
        """A guard reads the clock before each call that depends on it. Here it may do so between any two."""
        return [Struct(n.NOW[0], (Var("_"),))] if self.theory.has_clock else []

    def _gate(self, key: Key) -> n.Rule | None:
        """An event does not happen before what its rules and laws read has been looked up."""
        event = Struct(key[0], tuple([Var("Part", place) for place in range(key[1])]))
        is_lacking = n.Holds(lookups.lacking(event), self.span)
        has_rules = lookups.lacking(event).key in self.theory.rules
        return n.Rule(event, n.Not(is_lacking, self.span), self.span) if has_rules else None

    # A call

    def _call(self, pattern: Struct) -> n.Program:
        agent, service = pattern.args[:2]
        reply = Struct(replies_to(self.theory, pattern)[0][0], (service, agent, _STATUS, _RESULT))
        written = {key for law in self.theory.effects.get(reply.key, ()) for x in law.beliefs for key in fluent_keys(x)}
        stale = self._forget([source for key, source in self.theory.comes_from.items() if key in written])
        arms = [self._taken(reply, status, stale) for status in _statuses(self.theory, reply) if stale]
        taken = self._awaited(reply, n.Choice(tuple(arms), self.span) if arms else self._taken(reply, _STATUS, []))
        made = self._seq(Struct(pattern.name, (agent, service, _CALL)), *self._forget(self._questions), taken)
        return self._seq(Struct(lookups.pick_name(pattern.name), (lookups.MODEL, agent, _CALL)), self._either(made))

    def _taken(self, reply: Struct, status: Term, stale: list[Struct]) -> n.Program:
        shown = self._shown(t.make_list([status, _RESULT]))
        return self._seq(
            Struct(reply.name, (*reply.args[:2], status, _RESULT)), *shown, *stale * (status is not lookups.OK)
        )

    def _awaited(self, reply: Struct, taken: n.Program, kept: Iterable[Var] = ()) -> n.Program:
        """Its laws may need look-ups first. Until those are made it cannot come, and the time-out says so.

        They are offered for all that the laws may read, since a gate does not see every read. The model may be shown
        what they find, which the reply may remove again.
        """
        if not self._is_held_up(reply.key):
            return taken
        head = Struct(f"await {reply.name}", tuple(kept))
        if head.key not in self.procedures:
            self.procedures[head.key] = []
            needed = reachable(self._read_by(reply.key), self._needed_to_find)
            bodies = [taken, self._seq(Struct(n.AFTER[0], (0,)), head)]
            bodies += [self._seq(turn, head) for turn in (*self._look_ups(needed), *self.verdicts)]
            self.procedures[head.key] = [n.Clause(head, body, self.span) for body in bodies]
        return self._seq(head)

    def _is_held_up(self, reply: Key) -> bool:
        return reply in self.shown_during or bool(self._read_by(reply))

    def _shown_during(self) -> set[Key]:
        """The replies for which it matters whether the model is shown something just before them, or just after."""
        effects, found = self.theory.effects, set[Key]()
        for call in self.calls:
            for reply in effects.keys() & replies_to(self.theory, call):
                read = reads(self.theory, [law.condition for law in effects[reply]])
                found |= {reply} if call.key in effects or WHAT_WAS_TOLD in read else set()
        return found

    # Look-ups

    def _look_ups(self, fluents: Iterable[Key]) -> list[n.Program]:
        heads = {key: Struct(f"find {key[0]}/{key[1]}") for key in fluents}
        for key, head in heads.items():
            if head.key not in self.procedures:
                self.procedures[head.key] = []
                self.procedures[head.key] = [n.Clause(head, self._look_up(key), self.theory.comes_from[key].span)]
        return [self._seq(head) for head in heads.values()]

    def _look_up(self, fluent: Key) -> n.Program:
        """A call that fails leaves its key unknown."""
        source, agent = self.theory.comes_from[fluent], self.theory.agent
        key, step, span = lookups.key_of(source), self._step_of(fluent), source.span
        pick = Struct(lookups.need_name(source), (lookups.MODEL, agent, *key))
        form = (types.ANY, types.ANY, *[key_type(self.theory, source, var) for var in key])
        self.messages[pick.key] = n.Message(pick, (), span, (form,))
        found: n.Program = n.Step(lookups.known(source), span)
        if step.key in self.theory.messages:
            name = replies_to(self.theory, source.step)[0][0]
            reply = lookups.quiet(Struct(name, (step.args[1], agent, lookups.OK, Var("Result", 1))))
            found = self._either(self._awaited(reply, self._seq(reply, found), key), Struct("look-up fails"))
        made = self._seq(n.Test(is_unknown(source, span), span), n.Step(step, span), found)
        return self._seq(n.Step(pick, span), self._either(made))

    def _step_of(self, fluent: Key) -> Struct:
        step = self.theory.comes_from[fluent].step
        return lookups.quiet(step) if step.key in self.theory.messages else step

    def _needed_to_find(self, fluent: Key) -> list[Key]:
        events = [self._step_of(fluent).key, *replies_to(self.theory, self.theory.comes_from[fluent].step)]
        return [key for event in events for key in self._read_by(event)]

    def _read_by(self, event: Key) -> list[Key]:
        """The fluents with `comes from` that its rules and laws read."""
        laws: list[n.Rule | n.Effect] = [*self.theory.tell.get(event, ()), *self.theory.effects.get(event, ())]
        read = reads(self.theory, [law.condition for law in laws])
        return [key for key in self.theory.comes_from if key in read]

    @property
    def _questions(self) -> list[n.ComesFrom]:
        return list(filter(lookups.is_question, self.theory.comes_from.values()))

    def _forget(self, sources: list[n.ComesFrom]) -> list[Struct]:
        return list(map(lookups.forget, sources))

    # What the model sees

    def _verdicts(self) -> Iterator[n.Program]:
        """The model may see each source of a verdict at any time. It picks the look-ups too, so their keys follow.

        A guard may run any query, and its verdicts then show what that query's properties read.
        """
        if not self.follows_data:
            return
        theory, queries = self.theory, self.theory.queries.values()
        claims = [rule for query in queries for rule in (*claims_as_rules(theory, query), *befores_as_rules(query))]
        sources = VerdictSources(theory).of_calls(self.calls, claims)
        for belief in sources.beliefs:
            yield self._seq(n.Test(n.Holds(belief, self.span), self.span), *self._shown(belief))
        if sources.inputs:
            yield self._seq(*self._shown(t.make_list(sources.inputs)))

    def _shown(self, what: Term) -> list[Struct]:
        return [Struct(lookups.SEES, (self.theory.agent, lookups.MODEL, what))] if self.follows_data else []

    def _seq(self, *parts: n.Program | Struct) -> n.Program:
        return n.Seq(tuple([n.Step(x, self.span) if isinstance(x, Struct) else x for x in parts]), self.span)

    def _either(self, made: n.Program, otherwise: Struct = lookups.STOPPED) -> n.Program:
        """With a step of its own, since after `skip` each turn would lead straight into every other."""
        return n.Choice((made, n.Step(otherwise, self.span)), self.span)

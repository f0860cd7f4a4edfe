"""Reduces the secrecy of a tool's result to an order of calls, which a proof can follow without any origins.

A value that came in a result has that reception as its origin, and a party is told an origin only by a later message.
So `never …, learns(Who, Value)` holds if no call goes to `Who` once such a result has come. The converse need not hold.
"""

from __future__ import annotations

from dataclasses import replace

from planner.language.patterns import conjuncts, is_named, strip_prefixes
from planner.language.policies.lookups import guarded_calls, replies_to
from planner.language.static.occurrences import flat
from planner.language.static.read_write_sets import fluent_keys, overlap
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var
from planner.symbolic.cfa.builder import Problem

_HAS_COME = Struct("the_secret_has_come")


def as_order_of_calls(problem: Problem, prop: n.Property, with_look_ups: bool) -> Problem | None:
    """A problem whose properties together imply this one, if it is `with_look_ups`. None if it is not of that form."""
    theory, span, parts = problem.theory, prop.span, list(conjuncts(prop.condition))
    flow = parts[-1] if parts else None
    if prop.kind != "never" or theory.secrets or not isinstance(flow, n.Flow) or flow.relation != "learns":
        return None
    calls = [call for call in guarded_calls(theory) if call.args[1] is flow.agent]
    if not calls or not (results := _results(problem, parts[:-1], records.path_of(flow.subject)[0])):
        return None
    calls += [quiet for quiet in map(lookups.quiet, calls) if quiet.key in theory.messages]
    effects = dict(theory.effects)
    for head in [head for head in results if with_look_ups or head.name.isidentifier()]:
        effects[head.key] = [*effects.get(head.key, ()), n.Effect(head, True, (_HAS_COME,), None, span)]
    claims = tuple([n.before(call, n.Not(n.Holds(_HAS_COME, span), span)) for call in calls])
    return replace(problem, theory=replace(theory, effects=effects), query=replace(problem.query, properties=claims))


def _results(problem: Problem, tests: list[n.Condition], value: Term) -> list[Struct]:
    """Patterns for all the replies from whose bodies the tests may take the value."""
    theory = problem.theory
    first = next((test for test in tests if value in t.variables(*n.terms_in(test))), None)
    if not isinstance(first, n.Holds) or not is_named(fact := first.term) or fact.key in theory.rules:
        return []
    if fact.key == n.DONE:
        event = fact.args[0]
        is_plain = isinstance(event, Struct) and not event.flags & t.UNEVALUATED
        return [event] if isinstance(event, Struct) and is_plain and _is_from_body(theory, event, value) else []
    others = [belief for statement in theory.initially for belief in statement.beliefs]
    others += [x.term for x in problem.query.given] + [x for law in flat(theory.senses) for x in law.outcomes]
    if value not in fact.args or any(overlap({fact.key}, fluent_keys(belief)) for belief in others):
        return []
    place = fact.args.index(value)
    laws = [law for law in flat(theory.effects) if law.sure]
    written = [(law.head, x) for law in laws for x in law.beliefs if overlap({fact.key}, fluent_keys(x))]
    gained = [(head, x) for head, x in written if x is not t.deny(strip_prefixes(x))]
    is_read_out = [
        is_named(x) and x.key == fact.key and _is_from_body(theory, head, x.args[place]) for head, x in gained
    ]
    return [head for head, _ in gained] if all(is_read_out) else []


def _is_from_body(theory: n.Theory, event: Struct, value: Term) -> bool:
    replies = [Struct(name, event.args) for call in guarded_calls(theory) for name, _ in replies_to(theory, call)]
    is_reply = any(event.key in (reply.key, lookups.quiet(reply).key) for reply in replies) and len(event.args) == 4
    root = records.path_of(value)[0]
    return is_reply and isinstance(root, Var) and root in t.variables(event.args[3]) and root not in event.args[:3]

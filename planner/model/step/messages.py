"""What may stand in a message, and whether any message or outcome fits a pattern. Each answer is a guard."""

from __future__ import annotations

from collections.abc import Iterator

from planner.model.diagnostics import Span
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.containers import as_suffix
from planner.model.logic.formulas import Guard, all_of, any_of, at_most, both, either, negate, unless
from planner.model.logic.terms import Struct, Term, Type, Unknown, Var
from planner.model.semantics.context import Context
from planner.model.semantics.unification import EvaluationError, need_number
from planner.model.step import forms

_STRANGER = Struct(t.ANY_OTHER, ("stranger",))


def is_self(context: Context, party: Term) -> Guard:
    """A party that is still to be picked is not."""
    if isinstance(party, Struct) and not party.flags:  # by far the commonest case
        return party is context.theory.agent
    party, agent = t.plain(party), context.theory.agent
    if t.flags_of(party) & t.SYMBOLIC and not t.flags_of(party) & (t.OPEN | t.PICKED):
        return context.unify(party, agent, {})
    return party is agent


def _is_list(context: Context, party: Term) -> Guard:
    party = t.peel(party)
    if records.is_maybe(party):
        return both(records.is_given(party), _is_list(context, party.args[1]))
    if as_suffix(party):
        return True
    if isinstance(party, Unknown):
        return types.is_summary(party) or (party.type.members is not None and context.unify(party, t.NIL, {}))
    return isinstance(party, Struct) and (party is t.NIL or party.name == t.CONS)


def is_inward(context: Context, message: Struct) -> Guard:
    """Whether a message with no variables goes from one other agent to this one."""
    sender, receiver = message.args[:2]
    return unless(is_self(context, receiver), either(is_self(context, sender), _is_list(context, sender)))


def check(context: Context, message: Struct, span: Span) -> None:
    """Reports the faults of a message that a program has come to."""
    name, agent, (sender, receiver) = message.name, context.theory.agent, message.args[:2]
    if listed := either(_is_list(context, sender), _is_list(context, receiver)):
        error = EvaluationError(f"`{name}` goes from one agent to one agent, not a list", "send it in a `for` loop")
        context.faults.report(listed, error)
    is_ours = isinstance(receiver, Var) or either(is_self(context, sender), is_self(context, receiver))
    if is_ours is not True:
        error = EvaluationError(f"`{name}` is neither sent nor received by {agent}", "write `self` at one end")
        context.faults.report(negate(is_ours), error)
    if context.unknowns:
        for party in map(t.peel, (sender, receiver)):
            if isinstance(party, Unknown) and types.is_untyped(party) and not types.is_sender(party):
                context.unknowns.take_on_trust(party, "one agent, and not a list", span)
    for key in sorted(context.unsendable):
        error = EvaluationError(f"`{key[0]}` reads this agent's beliefs, so it cannot go in a message")
        context.faults.report(_holds(context, message.args[2:], key, span), error)


def _holds(context: Context, content: tuple[Term, ...], key: t.Key, span: Span) -> Guard:
    found: list[Guard] = []
    for part in t.subterms(Struct("", content)):
        if isinstance(part, Unknown) and context.unknowns and types.is_untyped(part):
            context.unknowns.take_on_trust(part, f"free of the name `{key[0]}`, which no message may hold", span)
        elif isinstance(part, Unknown):
            found.append(not key[1] and context.unify(part, Struct(key[0]), {}))
        else:
            found.append(isinstance(part, Struct) and part.key == key)
    return any_of(found)


def has_instance(context: Context, pattern: Term) -> Guard:
    """Whether the other side can pick values for a sensed outcome, or for a message so that it comes to this agent."""
    wanted: dict[Term, list[Type]] = {}
    for pick in types.picks_in(pattern) if t.flags_of(pattern) & t.PICKED else ():
        wanted.setdefault(t.plain(pick.variable), []).append(pick.type)
    found = [_has_value(context, value, kinds) for value, kinds in wanted.items()]
    if isinstance(pattern, Struct) and pattern.key in context.theory.messages:
        found += [_has_parties(context, pattern, wanted), forms.fits(context, pattern)]
    return all_of(found)


def _has_parties(context: Context, message: Struct, wanted: dict[Term, list[Type]]) -> Guard:
    if not (t.flags_of(message.args[0]) | t.flags_of(message.args[1])) & (t.OPEN | t.PICKED):
        return is_inward(context, message)
    sender, receiver = [_variable_of(t.plain(party)) for party in message.args[:2]]
    if sender is receiver:
        return False
    senders = _witnesses(context, sender, wanted.get(sender, []))
    receivers = list(_witnesses(context, receiver, wanted.get(receiver, []), context.theory.agent))
    pairs = ((both(g, h), Struct("", (a, b))) for g, a in senders for h, b in receivers)
    return any_of(both(guard, is_inward(context, parties)) for guard, parties in pairs)


def _has_value(context: Context, value: Term, kinds: list[Type]) -> Guard:
    if isinstance(value, Var) and len(kinds) == 1:  # by far the commonest case, and each real wait asks
        if isinstance(kind := kinds[0], types.Range):
            return at_most(need_number(kind.low), need_number(kind.high))
        if kind.members or kind in types.NAMED.values():
            return True
    elif isinstance(value, Var) and any(isinstance(kind, types.Record | types.Nullable) for kind in kinds):
        return context.share_a_value(kinds)
    return any_of(guard for guard, _ in _witnesses(context, value, kinds))


def _variable_of(party: Term) -> Term:
    pick = types.as_pick(party)
    return pick.variable if pick else party


def _witnesses(
    context: Context, value: Term, kinds: list[Type], only: Term | None = None
) -> Iterator[tuple[Guard, Term]]:
    """Values of all the types, each with its guard. If any value will do, one of these does."""
    tried = [value]
    if isinstance(value, Var):
        tried = [only] if only else [each for kind in kinds for each in context.samples(kind)] or [_STRANGER]
    for bounded in [kind for kind in kinds if isinstance(kind, types.Range)]:
        need_number(bounded.low)  # or the range would pass for an empty one
    return ((all_of([context.has_type(each, kind) for kind in kinds]), each) for each in tried)

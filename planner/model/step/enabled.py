"""The options that are enabled at a point: the acts that the agent may do, waiting, and ending."""

from __future__ import annotations

from planner.model.ast.theory import AFTER, REST, Senses
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, unless
from planner.model.logic.terms import Struct, Term, show
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context
from planner.model.semantics.solutions import Env, Solutions, under
from planner.model.semantics.store import AWAITED
from planner.model.semantics.unification import EvaluationError, Unbound, is_ordered, need_decimal
from planner.model.step import clock, filters, forms, messages
from planner.model.step.continuations import Code, Obstacle, Offer, Threads, close, expand
from planner.model.step.events import Act, Kind, Options, Reply

SILENT_LOOP = "a loop may pass over any number of a list's items with no event; let a test decide which"


def options(evaluator: ConditionEvaluator, code: Code, threads: Threads) -> Options:
    found, faults = Options(store=evaluator.store), evaluator.context.faults
    with faults.collecting(found.faults):
        expansion = found.expansion = expand(evaluator, code, threads)
        if expansion.paused and not evaluator.context.domain.takes_silent_rounds:
            evaluator.context.domain.mark_unsupported(any_of(expansion.next_rounds.values()), SILENT_LOOP)
        found.finished, found.obstacles = expansion.finished, expansion.obstacles
        for i, offer in enumerate([*expansion.offers, None]):
            if i == min(expansion.finished_at, len(expansion.offers)) and expansion.finished is not False:
                found.order.append("end")
            if offer is not None:
                _consider(evaluator, offer, found)
        awaited = evaluator.store.family((AWAITED, None))
        found.can_end = unless(expansion.finished, any_of([guard for _, guard in awaited]))
        if found.incoming:
            _add_replies(evaluator.context, awaited, found)
    for act in found.acts:
        if act.term.flags & (t.SYMBOLIC | t.OPEN):
            found.varying.append(act)
        else:
            found.fixed.setdefault(t.plain(act.term), []).append(act)
    return found


def _consider(evaluator: ConditionEvaluator, offer: Offer, found: Options) -> None:
    """A message is sent if its sender is this agent, and otherwise waited for. An unknown sender may be either."""
    context = evaluator.context
    acts: Guard = False
    waits: Guard = False
    try:
        with context.faults.where(offer.guard):
            is_own = _is_own(context, offer)
            acts, waits = both(offer.guard, is_own), unless(offer.guard, is_own)
        if waits is not False:
            found.order += [] if found.incoming else ["wait"]
            found.incoming.append(offer if waits is offer.guard else offer._replace(guard=waits))
        if acts is not False:
            _add_acts(evaluator, _as_act(offer), acts, found)
    except EvaluationError as error:
        raise error.at(offer.span) from None


def _as_act(offer: Offer) -> Offer:
    """What the agent does holds records, where what it waits for holds patterns."""
    term = records.as_value(offer.term)
    return offer._replace(term=term) if term is not offer.term and isinstance(term, Struct) else offer


def _is_own(context: Context, offer: Offer) -> Guard:
    if offer.term.key in context.theory.messages:
        messages.check(context, offer.term, offer.span)
        return messages.is_self(context, offer.term.args[0])
    if is_timer(offer.term):
        if offer.term is not REST:
            need_decimal(context.present(offer.term.args[0]))
        return False
    return True


def _add_acts(evaluator: ConditionEvaluator, offer: Offer, offered: Guard, found: Options) -> None:
    theory, faults, key = evaluator.context.theory, evaluator.context.faults, offer.term.key
    solutions: Solutions = []
    with faults.where(offered):
        solutions = under(offered, _possible(evaluator, offer, found.obstacles))
    for guard, env in solutions:
        with faults.where(guard):
            acts = _acts(evaluator, offer, "send" if key in theory.messages else "action", guard, env, found)
            if clock.is_reading(theory, offer.term):
                acts = [reading for act in acts for reading in clock.readings(evaluator.store, act)]
            if key in theory.tell:
                acts = [told for act in acts if (told := _filtered(evaluator, act, found)).guard is not False]
            found.acts += acts
            found.order += acts


def _filtered(evaluator: ConditionEvaluator, act: Act, found: Options) -> Act:
    rejected = filters.rejections(evaluator, evaluator.context.theory.tell, act.term)
    certain = [obstacle for guard, obstacle in rejected if guard is True][:1]
    found.obstacles += certain
    found.withheld += certain
    return act._replace(guard=both(act.guard, filters.passes(rejected)))


def _possible(evaluator: ConditionEvaluator, offer: Offer, obstacles: list[Obstacle]) -> Solutions:
    laws = evaluator.context.theory.possible.get(offer.term.key)
    if not laws:
        return [(True, {})]
    found: Solutions = []
    failed = []
    for law in laws:
        env: Env = {}
        fits = evaluator.context.match_head(law.head, offer.term, env)
        if fits is not False:
            with evaluator.context.faults.where(fits):
                found += under(
                    fits, evaluator.choices(law.condition, env, lambda: Struct("", (offer.term, offer.rest)))
                )
            failed.append(Obstacle(offer.span, offer.term, law.condition, env))
    if not found:
        obstacles += failed or [Obstacle(offer.span, offer.term, None, {})]
    return found


def _acts(evaluator: ConditionEvaluator, offer: Offer, kind: Kind, guard: Guard, env: Env, found: Options) -> list[Act]:
    context = evaluator.context
    term, rest = _parts(records.as_value(close(evaluator, Struct("", (offer.term, offer.rest)), env)))
    assert isinstance(term, Struct)
    acts: list[Act] = []
    matched: list[tuple[Guard, Senses]] = []
    for law in context.theory.senses.get(term.key, ()):
        bound: Env = {}
        fits = context.match_head(law.head, term, bound)
        if fits is False:
            continue
        for also, other in matched:
            context.faults.report(both(fits, also), _two_laws(term, law, other))
        matched.append((fits, law))
        with context.faults.where(fits):
            whole = Struct("", (term, context.resolve(rest, bound), *law.outcomes))
            action, after, *outcomes = _parts(t.canonical(context.resolve(whole, bound, keep_types=True)))
            assert isinstance(action, Struct)
            if loose := [var for var in t.variables(action) if var not in t.variables(*outcomes)]:
                raise Unbound(loose[0])
            has_outcome = any_of([messages.has_instance(context, outcome) for outcome in outcomes])
            found.unanswerable += [] if has_outcome else [(outcome, law.span) for outcome in outcomes]
            if (possible := all_of([guard, fits, has_outcome])) is not False:
                acts.append(Act(possible, "sense", action, tuple(outcomes), after, offer.span, law.span))
    senses_nothing = negate(any_of([fits for fits, _ in matched]))
    if not t.is_ground(term):
        context.faults.report(senses_nothing, _unbound(context, term))
    elif (otherwise := both(guard, senses_nothing)) is not False:
        acts.append(Act(otherwise, kind, term, (), rest, offer.span))
        forms.check_sent(context, term)
    return acts


def _two_laws(action: Struct, law: Senses, other: Senses) -> DylogError:
    shown = action.name if action.flags & t.SYMBOLIC else show(action)
    problem = f"`{shown}` matches two `senses` laws, here and at {other.span.place}"
    return DylogError(Diagnostic(problem, law.span, "list all its outcomes in one law, with `|`"))


def _unbound(context: Context, step: Struct) -> EvaluationError:
    """A message that was meant to come is sent, if the other side or an input has named this agent as its sender."""
    error = Unbound(step)
    if step.key in context.theory.messages and all(messages.is_self(context, party) for party in step.args[:2]):
        problem = f"the sender of `{step.name}` can be {context.theory.agent} itself, and then {error}"
        return EvaluationError(problem, "test first that the sender is another agent, as in `if Who != self`")
    return error


def _parts(term: Term) -> tuple[Term, ...]:
    assert isinstance(term, Struct)
    return term.args


def is_timer(term: Struct) -> bool:
    return term.key == AFTER


def _add_replies(context: Context, awaited: list[tuple[Struct, Guard]], found: Options) -> None:
    found.replies = _replies(found.incoming, awaited, any_of([offer.guard for offer in found.incoming]))
    answered: list[Guard] = []
    for reply in [reply for reply in found.replies if reply.kind == "receive"]:
        span = reply.span or found.incoming[0].span
        try:
            with context.faults.where(reply.guard):
                can_come = messages.has_instance(context, reply.term)
                found.unanswerable += [] if can_come else [(reply.term, span)]
                answered.append(both(reply.guard, can_come))
        except EvaluationError as error:
            raise error.at(span) from None
    # Some timer is the shortest, so there is no need to say which.
    found.can_wait = any_of([*answered, *[offer.guard for offer in found.incoming if is_timer(offer.term)]])
    if found.can_wait is False:
        found.order.remove("wait")


def _replies(incoming: list[Offer], awaited: list[tuple[Struct, Guard]], waits: Guard) -> list[Reply]:
    timers = [offer for offer in incoming if is_timer(offer.term)]
    candidates = [
        Reply(both(offer.guard, _is_shortest(offer, timers)), "after", offer.term, offer.span)
        if is_timer(offer.term)
        else Reply(offer.guard, "receive", offer.term, offer.span)
        for offer in incoming
    ]
    for entry, guard in awaited:
        candidates += [Reply(both(guard, waits), "receive", r, None) for r in entry.args if isinstance(r, Struct)]
    merged: dict[Term, Reply] = {}
    for reply in candidates:
        if reply.guard is not False:
            key = _anonymous(reply.term)
            old = merged.get(key)
            merged[key] = old._replace(guard=either(old.guard, reply.guard)) if old else reply
    return list(merged.values())


def _anonymous(pattern: Term) -> Term:
    pattern = t.plain(pattern)
    numbers = {var: t.Var("", -1 - n) for n, var in enumerate(t.variables(pattern))}
    return t.rename(pattern, numbers.__getitem__)


def _is_shortest(timer: Offer, timers: list[Offer]) -> Guard:
    timers = [other for other in timers if other.term is not REST]
    if timer.term is REST:
        return negate(any_of([other.guard for other in timers]))
    seconds = clock.seconds(timer.term)
    return all_of([either(negate(o.guard), is_ordered(seconds, clock.seconds(o.term))) for o in timers])

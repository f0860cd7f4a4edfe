"""The options that are enabled at a point: the acts that the agent may do, waiting, and ending."""

from __future__ import annotations

from planner.model.ast.theory import AFTER, Senses
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, all_of, any_of, at_most, both, either, negate, unless
from planner.model.logic.terms import Struct, Term, show
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.solutions import Env, Solutions, under
from planner.model.semantics.store import AWAITED
from planner.model.semantics.unification import EvaluationError, Unbound, need_number
from planner.model.step import filters
from planner.model.step.continuations import Code, Obstacle, Offer, Threads, close, expand
from planner.model.step.events import Act, Kind, Options, Reply


def options(evaluator: ConditionEvaluator, code: Code, threads: Threads) -> Options:
    expansion = expand(evaluator, code, threads)
    found = Options(finished=expansion.finished, obstacles=expansion.obstacles, store=evaluator.store)
    for i, offer in enumerate([*expansion.offers, None]):
        if i == min(expansion.finished_at, len(expansion.offers)) and expansion.finished is not False:
            found.order.append("end")
        if offer is not None:
            try:
                _consider(evaluator, offer, found)
            except EvaluationError as error:
                raise error.at(offer.span) from None
    awaited = evaluator.store.family((AWAITED, None))
    found.can_end = unless(expansion.finished, any_of([guard for _, guard in awaited]))
    found.can_wait = any_of([offer.guard for offer in found.incoming])
    found.replies = _replies(found.incoming, awaited, found.can_wait)
    for act in found.acts:
        if act.term.flags & (t.SYMBOLIC | t.OPEN):
            found.varying.append(act)
        else:
            found.fixed.setdefault(t.plain(act.term), []).append(act)
    return found


def _consider(evaluator: ConditionEvaluator, offer: Offer, found: Options) -> None:
    theory, term = evaluator.context.theory, offer.term
    is_message = term.key in theory.messages
    if is_message:
        _check_message(evaluator, term)
    if (term.key == AFTER and not is_message) or (is_message and t.plain(term.args[0]) is not theory.agent):
        if not found.incoming:
            found.order.append("wait")
        if not is_message:
            need_number(term.args[0])
        found.incoming.append(offer)
        return
    for guard, env in under(offer.guard, _possible(evaluator, offer, found.obstacles)):
        acts = _acts(evaluator, offer, "send" if is_message else "action", guard, env)
        if term.key in theory.tell:
            acts = [told for act in acts if (told := _filtered(evaluator, act, found)).guard is not False]
        found.acts += acts
        found.order += acts


def _filtered(evaluator: ConditionEvaluator, act: Act, found: Options) -> Act:
    rejected = filters.rejections(evaluator, evaluator.context.theory.tell, act.term)
    certain = [obstacle for guard, obstacle in rejected if guard is True][:1]
    found.obstacles += certain
    found.withheld += certain
    return act._replace(guard=both(act.guard, filters.passes(rejected)))


def _check_message(evaluator: ConditionEvaluator, message: Struct) -> None:
    theory = evaluator.context.theory
    sender, receiver = t.plain(message.args[0]), t.plain(message.args[1])
    for party in (sender, receiver):
        if isinstance(party, Struct) and (party is t.NIL or party.name == t.CONS):
            raise EvaluationError(
                f"`{message.name}` goes from one agent to one agent, not a list", "send it in a `for` loop"
            )
    if sender is not theory.agent and receiver is not theory.agent and not isinstance(receiver, t.Var):
        raise EvaluationError(
            f"`{message.name}` is neither sent nor received by {theory.agent}", "write `self` at one end"
        )
    if theory.private:
        for part in t.subterms(Struct("", message.args[2:])):
            if isinstance(part, Struct) and part.key in theory.private:
                raise EvaluationError(f"`{part.name}` reads this agent's beliefs, so it cannot go in a message")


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
            found += under(fits, evaluator.solve(law.condition, env))
            failed.append(Obstacle(offer.span, offer.term, law.condition, env))
    if not found:
        obstacles += failed or [Obstacle(offer.span, offer.term, None, {})]
    return found


def _acts(evaluator: ConditionEvaluator, offer: Offer, kind: Kind, guard: Guard, env: Env) -> list[Act]:
    term, rest = _parts(close(evaluator, Struct("", (offer.term, offer.rest)), env))
    assert isinstance(term, Struct)
    acts: list[Act] = []
    first: Senses | None = None
    for law in evaluator.context.theory.senses.get(term.key, ()):
        bound: Env = {}
        fits = both(guard, evaluator.context.match_head(law.head, term, bound))
        if fits is False:
            continue
        if first and any(act.guard is fits for act in acts):
            problem = f"`{show(term)}` matches two `senses` laws, here and at {first.span.place}"
            raise DylogError(Diagnostic(problem, law.span, "list all its outcomes in one law, with `|`"))
        first = first or law
        whole = Struct("", (term, evaluator.context.resolve(rest, bound), *law.outcomes))
        action, after, *outcomes = _parts(t.canonical(evaluator.context.resolve(whole, bound, keep_types=True)))
        assert isinstance(action, Struct)
        if loose := [var for var in t.variables(action) if var not in t.variables(*outcomes)]:
            raise Unbound(loose[0])
        acts.append(Act(fits, "sense", action, tuple(outcomes), after, offer.span, law.span))
    otherwise = unless(guard, any_of([act.guard for act in acts]))
    if otherwise is not False:
        if not t.is_ground(term):
            raise Unbound(term)
        acts.append(Act(otherwise, kind, term, (), rest, offer.span))
    return acts


def _parts(term: Term) -> tuple[Term, ...]:
    assert isinstance(term, Struct)
    return term.args


def is_timer(term: Struct) -> bool:
    return term.key == AFTER


def _replies(incoming: list[Offer], awaited: list[tuple[Struct, Guard]], can_wait: Guard) -> list[Reply]:
    timers = [offer for offer in incoming if is_timer(offer.term)]
    candidates = [
        Reply(both(offer.guard, _is_shortest(offer, timers)), "after", offer.term, offer.span)
        if is_timer(offer.term)
        else Reply(offer.guard, "receive", offer.term, offer.span)
        for offer in incoming
    ]
    for entry, guard in awaited:
        candidates += [Reply(both(guard, can_wait), "receive", r, None) for r in entry.args if isinstance(r, Struct)]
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
    seconds = need_number(timer.term.args[0])
    return all_of([either(negate(o.guard), at_most(seconds, need_number(o.term.args[0]))) for o in timers])

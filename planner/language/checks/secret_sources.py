"""Warns where a value is stored in a secret and also sent by itself, which `learns` of the secret does not see.

`learns(spy, pin(_))` follows the fluent and what is read out of it. The N of `pin_is(bank, self, N) causes pin(N)` came
before the fluent, so to send that N to the spy leaves the property true.
"""

from collections.abc import Iterator

from planner.language.messages import shown, written
from planner.language.patterns import called, conjuncts, inputs_in, is_named, may_match, strip_prefixes, with_wildcards
from planner.language.static.occurrences import UseIndex, flat
from planner.language.static.taint import PICKED, SecretSources, Send, secrets_of
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var
from planner.model.semantics.context import conditions, gained_terms


def check(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    for query in theory.queries.values():
        secrets = [secret for secret in secrets_of(theory, [query]) if secret.args or _is_looked_up(theory, secret)]
        asked = list(_learns(theory, query))
        pairs = [(flow, where, s) for flow, where in asked for s in secrets if _is_about(flow, s)]
        if not pairs:
            continue
        analysis = SecretSources(theory, query)
        for flow, where, secret in pairs:
            for origin in sorted(analysis.stored.get(secret, ()), key=written):
                send = next((s for s in _sends_of(analysis, origin, secret) if _may_reach(s, flow, where)), None)
                if send and not any(_asks_about(origin, *other, flow.agent) for other in asked):
                    yield _warning(flow, secret, origin, send)
                    break


def _is_looked_up(theory: n.Theory, secret: Struct) -> bool:
    """A secret with no arguments stores a value only where that picks its sign, as N does in `band(N, L); keep(L)`.

    For that it must be written in a table of facts or in a comparison. Any other is spared the analysis, which is slow.
    """
    rows = [rule.head for rule in flat(theory.rules)] + [x for each in theory.initially for x in each.beliefs]
    cells = [cell for row in map(strip_prefixes, (*rows, *gained_terms(theory))) if is_named(row) for cell in row.args]
    tests = [atom for query in theory.queries.values() for each in conditions(theory, query) for atom in n.atoms(each)]
    cells += [term for test in tests if isinstance(test, n.Compare) for term in n.terms_in(test)]
    return any(secret in t.subterms(cell) for cell in cells)


def _learns(theory: n.Theory, query: n.Query) -> Iterator[tuple[n.Flow, n.Condition]]:
    """Each `learns` that a property rests on, with the condition of the property or the rule that it stands in."""

    def bodies(condition: n.Condition) -> list[n.Condition]:
        keys = [key for atom in n.atoms(condition) if (key := called(atom, theory.rules))]
        return [rule.condition for key in keys for rule in theory.rules[key] if rule.condition]

    roots = [prop.condition for prop in query.properties if prop.condition and prop.kind != "sometimes"]
    for condition in reachable(roots, bodies):
        for atom in n.atoms(condition):
            if isinstance(atom, n.Flow) and atom.relation == "learns":
                yield atom, condition


def _is_about(flow: n.Flow, secret: Struct) -> bool:
    fluent = strip_prefixes(flow.subject)
    return is_named(fluent) and may_match(fluent, secret)


def _sends_of(analysis: SecretSources, origin: Struct, secret: Struct) -> list[Send]:
    """The messages that carry the value, or an echo of it. One that carries the secret too is the verifier's."""
    unseen = [send for send in analysis.sends.values() if secret not in send.origins]

    def echoes(value: Struct) -> list[Struct]:
        told = [send.receiver for send in unseen if value in send.origins]
        return [echo for echo, sender in analysis.echoable.items() if any(may_match(sender, agent) for agent in told)]

    values = reachable([origin], echoes)
    return [send for send in unseen if not send.origins.isdisjoint(values)]


def _may_reach(send: Send, flow: n.Flow, where: n.Condition) -> bool:
    """Not if the condition excepts the receiver, as `learns(A, pin(_)), A != bank` does."""
    unequal = [
        {part.left, part.right} for part in conjuncts(where) if isinstance(part, n.Compare) and part.operator == "!="
    ]
    is_excepted = t.is_ground(send.receiver) and {flow.agent, send.receiver} in unequal
    return may_match(send.receiver, flow.agent) and not is_excepted


def _asks_about(origin: Struct, flow: n.Flow, where: n.Condition, agent: Term) -> bool:
    """Whether this `learns` is the one that the warning would ask for."""
    if not (flow.agent is agent or isinstance(flow.agent, Var)):
        return False
    if origin.name != PICKED:
        return origin in inputs_in(flow.subject)
    (event, var), subject = origin.args, flow.subject
    done = [term.args[0] for term in n.terms_in(where) if is_named(term) and term.key == n.DONE]
    return is_named(event) and any(
        is_named(other)
        and may_match(event, other)
        and any(
            var in t.variables(a) and subject in t.variables(b) for a, b in zip(event.args, other.args, strict=True)
        )
        for other in done
    )


def _warning(flow: n.Flow, secret: Struct, origin: Struct, send: Send) -> Diagnostic:
    who, hint = written(flow.agent), None
    if origin.name == PICKED:
        event, var = origin.args
        what = f"the {shown(var)} of {shown(event)}"
        if var in t.variables(event):
            hint = f"to rule that out too, add `never done({written(event)}), learns({who}, {written(var)})`"
    else:
        what, hint = shown(origin), f"to rule that out too, add `never learns({who}, {written(origin)})`"
    stored = f"{what} is stored in {shown(with_wildcards(secret))}"
    message = f"{stored} and may also be sent by itself, which this `learns` does not see"
    return Diagnostic(message, flow.span, hint, "warning", (("it may be sent here", send.span),))

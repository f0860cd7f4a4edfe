"""Warns of properties that say less than they seem to, such as `never learns` where a decision reads the secret."""

from collections.abc import Iterator

from planner.language.messages import pattern, shown, warning, written
from planner.language.patterns import (
    called,
    conjuncts,
    input_paths,
    inputs_in,
    is_a,
    is_input,
    is_named,
    is_within,
    may_match,
    prefixes,
    reads_belief,
    strip_prefixes,
    with_wildcards,
)
from planner.language.policies.lookups import guarded_calls
from planner.language.static.occurrences import UseIndex, flat
from planner.language.static.taint import TaintAnalysis
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var


def check(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    for query in theory.queries.values():
        forbidden: list[tuple[n.Flow, n.Property]] = []
        for prop in query.properties:
            for atom in _ruled_out(prop):
                if isinstance(atom, n.Holds) and not called(atom, theory.rules):
                    yield from _belief_for_learns(theory, atom)
                    yield from _left_unknown(theory, atom, prop)
                elif isinstance(atom, n.Flow) and atom.relation == "learns":
                    forbidden.append((atom, prop))
            for atom in n.atoms(prop.condition):
                if isinstance(atom, n.Flow) and atom.relation == "learns":
                    yield from _known_from_the_start(theory, query, atom)
        if forbidden and not guarded_calls(theory):  # a guard counts each verdict as shown, and cannot keep `hides`
            yield from _implicit_flows(theory, query, forbidden)


def _ruled_out(prop: n.Property) -> Iterator[n.Condition]:
    """The conditions that the property wants to be false."""
    for part in conjuncts(prop.condition):
        if prop.kind == "never":
            yield part
        elif prop.kind in ("goal", "always") and isinstance(part, n.Not):
            yield part.condition


def _belief_for_learns(theory: n.Theory, atom: n.Holds) -> Iterator[Diagnostic]:
    belief, fluent = atom.term, strip_prefixes(atom.term)
    while is_a(belief, t.BELIEVES) and belief.args[0] is theory.agent:
        belief = belief.args[1]
    if is_a(belief, t.BELIEVES) and is_named(fluent) and fluent.key != n.DONE:
        who, content = belief.args
        if content in (fluent, t.deny(fluent)):
            message = f"the property can hold even after {shown(who)} was told {shown(fluent)}"
            yield warning(message, atom.span, f"write `never learns({written(who)}, {written(fluent)})`")


def _left_unknown(theory: n.Theory, atom: n.Holds, prop: n.Property) -> Iterator[Diagnostic]:
    fluent = strip_prefixes(atom.term)
    if not is_named(fluent) or any(prefix.name != t.DENIAL for prefix in prefixes(atom.term)):
        return
    for law in flat(theory.effects):
        if any(is_named(strip_prefixes(b)) and may_match(b, atom.term) for b in law.beliefs) and _may_leave_unknown(
            theory, law
        ):
            better = f"{'goal' if prop.kind == 'goal' else 'always'} {written(t.deny(atom.term))}"
            message = f"this says only that {shown(atom.term)} is not believed, and a law can leave it unknown"
            hint = f"write `{better}`" + ("" if t.is_ground(fluent) else " for each instance that matters")
            yield Diagnostic(message, atom.span, hint, "warning", (("this law can", law.span),))
            return


def _may_leave_unknown(theory: n.Theory, law: n.Effect) -> bool:
    """Of a sure effect's conditions only a ground belief can be unknown: one with a free variable is looked up."""
    bound = set(t.variables(law.head))
    for part in conjuncts(law.condition):
        is_belief = (
            isinstance(part, n.Holds)
            and reads_belief(part, theory.rules)
            and not is_a(strip_prefixes(part.term), "done")
            and not _is_own_function(theory, part.term, law)
        )
        needed = t.variables(*n.terms_in(part))
        if is_belief and bound.issuperset(needed):
            return True
        bound.update(needed)
    return not law.sure


def _is_own_function(theory: n.Theory, belief: Term, law: n.Effect) -> bool:
    """A law that moves a function on from one value finds every other value denied."""
    return is_named(belief) and belief.key in theory.functions and any(is_a(b, belief.name) for b in law.beliefs)


def _known_from_the_start(theory: n.Theory, query: n.Query, flow: n.Flow) -> Iterator[Diagnostic]:
    fluent = strip_prefixes(flow.subject)
    if not is_named(fluent) or inputs_in(fluent) or any(may_match(s.term, fluent) for s in theory.secrets):
        return
    for belief in (*(b for first in theory.initially for b in first.beliefs), *(b.term for b in query.given)):
        for prefix in prefixes(belief):
            doubts = prefix.name in (t.UNSURE, t.POSSIBLE)
            if doubts and may_match(strip_prefixes(prefix), fluent) and may_match(prefix.args[0], flow.agent):
                return
    message = f"nothing says that anyone starts out not knowing {shown(fluent)}, so this `learns` holds at once"
    yield warning(message, flow.span, f"declare `secret {pattern(fluent.key)}.`")


def _implicit_flows(
    theory: n.Theory, query: n.Query, forbidden: list[tuple[n.Flow, n.Property]]
) -> Iterator[Diagnostic]:
    analysis = TaintAnalysis(theory, [query])
    decisions = analysis.decisions
    hidden = [p.hidden for p in query.properties if isinstance(p.hidden, Struct)]
    for flow, prop in forbidden:
        for origin in _origins(flow.subject, prop):
            read = next((span for source, span in decisions.items() if _may_be_same(source, origin)), None)
            places = [(origin.key, position) for position, arg in enumerate(origin.args) if arg == flow.subject]
            read = read or next(filter(None, map(analysis.spelt_out.get, places)), None)
            if read and not any(_covers(each, origin) for each in hidden):
                what = written(with_wildcards(origin))
                who = written(flow.agent) if t.is_ground(flow.agent) else "AGENT"
                message = f"`learns` follows data alone, and a decision that rests on `{what}` may give it away"
                hint = f"to rule that out too, add `hides {what} from {who}`"
                yield Diagnostic(message, flow.span, hint, "warning", (("the decision is made here", read),))
                break


def _covers(whole: Struct, origin: Struct) -> bool:
    return is_within(origin, whole) if is_input(origin) else origin.key == whole.key


def _may_be_same(source: Struct, origin: Struct) -> bool:
    return (_covers(source, origin) or _covers(origin, source)) and may_match(source, origin)


def _origins(subject: Term, prop: n.Property) -> list[Struct]:
    """What `hides` would have to name in place of this subject."""
    fluent = strip_prefixes(subject if is_input(subject) else records.path_of(subject)[0])
    if not isinstance(fluent, Var):
        return input_paths(fluent) or ([fluent] if is_named(fluent) else [])
    done = [term.args[0] for term in n.terms_in(prop.condition) if is_a(term, "done") and term.args]
    return [event for event in done if is_named(event) and fluent in t.variables(event)]

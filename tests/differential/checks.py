"""The comparisons. Each takes a spec's text, adds to a tally, and yields the faults that it finds."""

import os
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.model.results import Engine
from tests.differential import judge
from tests.differential.damage import damaged
from tests.differential.generator.keyed import Keyed
from tests.differential.generator.secrets import Secrets
from tests.differential.generator.specs import Specs, random_spec
from tests.differential.generator.worlds import Worlds
from tests.differential.reference import secrets
from tests.differential.reference.game import Reference
from tests.differential.stepping import Model, Planned
from tests.differential.walk import Contradiction, TooBig, walk

POINTS = int(os.environ.get("DYLOG_POINTS", "200"))  # where a walk is cut short
TIMEOUT = float(os.environ.get("DYLOG_TIMEOUT", "600"))  # long enough for the load of the machine not to count


class Fault(NamedTuple):
    """An `unknown` is no fault by itself, but there may be only a few. Its kind begins with that word."""

    kind: str
    detail: str


def spec_for(check, seed):
    if check in (explicit_against_brute_force, engines_against_each_other) and seed % 2:
        return Worlds(seed).spec()
    if check is invariants_against_brute_force:
        return Keyed(seed).spec()
    if check is hides_against_brute_force:
        return Secrets(seed).spec() if seed % 4 else Specs(seed).with_a_secret()
    return random_spec(seed, 12 if check is model_against_reference else 5, filters=True)


def faults(check, text, tally):
    try:
        return list(check(text, tally))
    except TooBig:
        tally["specs whose first point is past the model's limits"] += 1
        return []


def _walked(stepper, theory, query, points=POINTS):
    """None if the walk meets two effects that contradict each other."""
    try:
        return walk(stepper, theory, query, points)
    except Contradiction:
        return None


def model_against_reference(text, tally):
    theory = load_text(text)
    model, reference = (_walked(stepper, theory, theory.query()) for stepper in (Model, Reference))
    tally["specs"] += 1
    if model and reference:
        for (inputs, one), (_, other) in zip(model.starts, reference.starts, strict=True):
            if difference := _difference(model, one, reference, other):
                yield Fault("the model and the reference differ", f"with {inputs}, {difference}")
                return
    elif (survivor := model or reference) and survivor.complete:
        yield Fault("only one sees a contradiction", "the reference" if model else "the model")


def _difference(model, one, reference, other):
    """Follows both through the same events. Several points answer to one run where acts differ only in origin."""
    todo, met = [({one}, {other}, ())], set()
    for left, right, run in todo:
        sides = [[graph.nodes[number] for number in side] for graph, side in ((model, left), (reference, right))]
        truths = [{node.truths for node in side} for side in sides]
        if truths[0] != truths[1]:
            return f"after {run} the properties' conditions are {truths[0]} against {truths[1]}"
        if any(node.options is None for side in sides for node in side):
            continue
        ours, theirs = map(_moves, sides)
        if ours.keys() != theirs.keys():
            return f"after {run} only one has {ours.keys() ^ theirs.keys()}"
        for move in ours:
            if move[1] and (pair := (frozenset(ours[move]), frozenset(theirs[move]))) not in met:
                met.add(pair)
                todo.append((*pair, (*run, move[1])))
    return None


def _moves(nodes):
    moves = {}
    for option in (option for node in nodes for option in node.options):
        for event, target in option.outcomes or [(None, None)]:
            moves.setdefault((option.kind, event), set()).add(target)
    return moves


def verifier_against_brute_force(text, tally, engine=Engine.SYMBOLIC, points=POINTS):
    from planner.analysis.verify import verify

    theory = load_text(text)
    graph = _walked(Model, theory, theory.query(), points)
    try:
        report = verify(theory, theory.query(), timeout=TIMEOUT, engine=engine)
    except DylogError as error:
        if "contradict each other" not in str(error) or (graph and graph.complete and not graph.sampled):
            yield Fault("a sound spec is refused", str(error))
        return
    if graph:
        yield from _compared(report, graph, judge.verdicts(graph), tally)
    elif any(verdict.verdict == "holds" for verdict in report.properties):
        yield Fault("wrong holds", "a run reaches two effects that contradict each other")


def invariants_against_brute_force(text, tally):
    yield from verifier_against_brute_force(text, tally, Engine.SYMBOLIC, 4 * POINTS)


def _compared(report, graph, truths, tally):
    for prop, given, truth in zip(graph.query.properties, report.properties, truths, strict=True):
        tally["verdicts"] += 1
        # A sample of a type's values can show a run, but cannot rule one out. `hides` compares whole sets of runs.
        shown = truth == ("holds" if prop.kind == "sometimes" else "fails") and prop.kind != "hides"
        if given.verdict == "unknown":
            tally["unknown verdicts"] += 1
            yield Fault(f"unknown {prop.kind}", f"{given.reason} (`{prop.text}` {truth})")
        elif truth and given.verdict != truth and (shown or not graph.sampled):
            yield Fault(f"wrong {given.verdict}", f"`{prop.text}`")
        else:
            tally[f"confirmed {truth}" if given.verdict == truth else "unconfirmed verdicts"] += 1


def slices_against_the_whole(text, tally):
    """Each property alone, on its own slice, against the engine without slicing and against brute force."""
    from planner.analysis.soundness.report import verdicts
    from planner.analysis.verify import verify
    from planner.symbolic.cfa.builder import Problem
    from planner.symbolic.slicing import Slicer

    theory = load_text(text)
    query, slicer = theory.query(), Slicer(theory, theory.query())
    graph, whole = _walked(Model, theory, query), _outcome(_unsliced, theory, query)
    for place, prop in list(enumerate(query.properties))[1:]:
        alone = replace(query, properties=(query.properties[0], prop))
        tally["slices that are smaller"] += slicer.cone([prop]) < slicer.cone(query.properties)
        report = _outcome(verify, theory, alone, timeout=TIMEOUT)
        if report is None or whole is None:
            if report is not whole and (report is None or any(report.properties)):
                yield Fault("only one sees an error", f"the {'whole' if report else 'slice'}, for `{prop.text}`")
            continue
        for given, other in zip(report.properties, verdicts(Problem(theory, query), whole)[::place][:2], strict=True):
            if {given.verdict, other.verdict} == {"holds", "fails"}:
                yield Fault(f"the slice says {given.verdict}, and the whole does not", given.text)
        if graph:
            yield from _compared(report, kept := _keeping(graph, [0, place]), judge.verdicts(kept), tally)


def _unsliced(theory, query):
    from planner.symbolic.cfa.builder import Problem
    from planner.symbolic.solver.budget import Budget
    from planner.verifier.check import check_properties

    with patch("planner.verifier.check.check_by_slices", lambda *arguments: arguments[-1](*arguments[:-1])):
        return check_properties(Problem(theory, query), Budget(TIMEOUT))


def _outcome(engine, *arguments, **options):
    """None for an error in the spec."""
    try:
        return engine(*arguments, **options)
    except DylogError:
        return None


def hides_against_brute_force(text, tally):
    """Of a secret that is no input."""
    from planner.analysis.verify import verify

    try:
        theory = load_text(text)
        query = theory.query()
        given = verify(theory, query, timeout=TIMEOUT).properties[1]
    except DylogError:
        tally["specs with an error"] += 1
        return
    truth = secrets.hides(theory, query, query.properties[1])
    tally["verdicts"] += 1
    if given.verdict == "unknown":
        tally["unknown verdicts"] += 1
        yield Fault("unknown hides", f"{given.reason} ({truth})")
    elif given.verdict == "holds" and truth.leaks:
        yield Fault("wrong holds", given.text)
    elif given.contrast and truth.is_whole and not (truth.leaks or truth.shows):
        yield Fault("wrong fails", given.text)
    elif given.verdict == "holds" or given.contrast:
        tally[f"confirmed {given.verdict}" if truth.leaks or truth.is_whole else "unconfirmed verdicts"] += 1


def _keeping(graph, places):
    query = replace(graph.query, properties=tuple(graph.query.properties[place] for place in places))
    nodes = [replace(node, truths=tuple(node.truths[place] for place in places)) for node in graph.nodes]
    return replace(graph, query=query, nodes=nodes)


def _tight(graph):
    """Few random queries have a plan. So: as many of the properties as leave one, and those with one too many."""
    kept, refused = [0], []
    for place in range(1, len(graph.query.properties)):
        if judge.plan_exists(_keeping(graph, [*kept, place])) == "none":
            refused.append(place)
        else:
            kept.append(place)
    return [_keeping(graph, places) for places in (kept, *(sorted([*kept, place]) for place in refused[:1]))]


def _plans(text, engine=None):
    from planner.analysis.plan import find_plan

    theory = load_text(text)
    whole = _walked(Model, theory, theory.query())
    for graph in _tight(whole) if whole else ():
        try:
            yield theory, graph, find_plan(theory, graph.query, timeout=TIMEOUT, engine=engine)
        except DylogError as error:
            if "contradict each other" not in str(error) or (graph.complete and not graph.sampled):
                raise


def planner_against_brute_force(text, tally, engine=Engine.SYMBOLIC):
    for theory, graph, planning in _plans(text, engine):
        truth, asked = judge.plan_exists(graph), "; ".join(prop.text for prop in graph.query.properties)
        tally["answers"] += 1
        if planning.status == "unknown":
            tally["unknown answers"] += 1
            yield Fault("unknown plan", f"{planning.reason} ({asked}: {truth})")
        elif truth and planning.status != truth and not graph.sampled:
            yield Fault(f"wrong {planning.status}", asked)
        else:
            tally[f"confirmed {truth}" if planning.status == truth else "unconfirmed answers"] += 1
        if planning.plan:
            runs = walk(partial(Planned, planning.plan.graph), theory, graph.query, POINTS)
            if _is_broken(runs):
                yield Fault("wrong found: the plan is invalid", f"{asked}: {judge.verdicts(runs)}")


def explicit_against_brute_force(text, tally):
    """Forced, it leaves `unknown` whatever is not finite."""
    for check in (verifier_against_brute_force, planner_against_brute_force):
        yield from (fault for fault in check(text, tally, Engine.EXPLICIT) if not fault.kind.startswith("unknown"))


def _answers(theory, engine):
    """The verdicts and whether the first property has a plan; and that plan's runs. None for a spec in error."""
    from planner.analysis.plan import find_plan
    from planner.analysis.verify import verify

    query = replace(theory.query(), properties=theory.query().properties[:2])
    try:
        verdicts = verify(theory, theory.query(), timeout=TIMEOUT, engine=engine).properties
        planning = find_plan(theory, query, timeout=TIMEOUT, engine=engine)
    except DylogError:
        return None, None
    runs = planning.plan and walk(partial(Planned, planning.plan.graph), theory, query, POINTS)
    return [*[verdict.verdict for verdict in verdicts], planning.status], runs


def engines_against_each_other(text, tally):
    theory = load_text(text)
    (symbolic, ours), (explicit, theirs) = (_answers(theory, engine) for engine in Engine)
    if symbolic is None or explicit is None:
        if set(symbolic or explicit or ()) - {"unknown", "fails"}:
            yield Fault("only one engine sees an error", f"symbolic {symbolic}, explicit {explicit}")
        return
    for one, other in zip(symbolic, explicit, strict=True):
        if one == other != "unknown":
            tally[f"agreed {one}"] += 1
        elif "unknown" not in (one, other):
            yield Fault("the engines differ", f"symbolic {symbolic}, explicit {explicit}")
    if ours and theirs and ours.query.properties[-1].kind not in ("sometimes", "hides"):
        starts = zip(ours.starts, theirs.starts, strict=True)
        differ = any(_difference(ours, one, theirs, other) for (_, one), (_, other) in starts)
        tally["plans that differ" if differ else "plans that act alike"] += 1


def _is_broken(runs):
    if not runs.sampled:
        return judge.is_valid(runs) is False
    found = zip(runs.query.properties, judge.verdicts(runs), strict=True)
    return any(verdict == "fails" and prop.kind not in ("sometimes", "hides") for prop, verdict in found)


def verifier_against_damage(text, tally):
    """Damage may leave a plan valid, so brute force says what each verdict must be."""
    from planner.analysis.verify import verify

    theory, graph, planning = next(_plans(text), (None, None, None))
    for how, plan in damaged(planning.plan.graph, theory, text) if planning else ():
        try:
            runs = walk(partial(Planned, plan), theory, graph.query, POINTS)
        except (DylogError, Contradiction):
            runs = None
        try:
            engine = Engine.SYMBOLIC if len(text) % 2 else None  # None takes most loops to explicit search
            report = verify(theory, graph.query, plan, timeout=TIMEOUT, engine=engine)
        except DylogError as error:
            if runs and judge.is_valid(runs) and not runs.sampled:
                yield Fault("a valid plan is refused", f"{how}: {error}")
            continue
        if runs is None or _is_broken(runs):
            tally[f"{how}: invalid"] += 1
            if report.holds:
                yield Fault("wrong holds of a damaged plan", f"{how}: {plan}")
        if runs and "fails" not in (truths := judge.verdicts(runs))[:1]:
            if runs.complete and not judge.can_always_end(runs):
                truths[0] = None if runs.sampled else "fails"
            for kind, detail in _compared(report, runs, truths, tally):
                yield Fault(f"{kind} under a plan", f"{detail}, {how}: {plan}")

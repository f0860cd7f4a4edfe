"""The Python API. `planner` exports all of it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from planner.analysis import load as specs
from planner.analysis import output
from planner.analysis.recursion import deep_recursion
from planner.importers.arazzo import Options
from planner.language.systems import IsSystem
from planner.model import results
from planner.model.ast.theory import Theory
from planner.model.diagnostics import DylogError
from planner.model.plans import graph as plans
from planner.rendering import render as views
from planner.rendering.pictures import sequence_diagram
from planner.rendering.pictures.graphviz_runner import NoGraphviz
from planner.rendering.select_counterexample import replies_file, select_counterexample
from planner.rendering.terminal import plan_tree
from planner.rendering.terminal.verdicts import report_lines, verdict_lines

Spec = Theory
System = specs.System
_Path = str | os.PathLike[str]


class Plan(plans.Plan):
    """Prints as a tree, and draws itself in a notebook."""

    @deep_recursion()
    def save(self, path: _Path) -> None:
        from planner.analysis import planfile

        output.write(path, planfile.dump(self), [name for source in self.theory.sources for name in source.files])

    @staticmethod
    @deep_recursion()
    def read(path: _Path) -> Plan:
        from planner.analysis import planfile

        return Plan(**_fields(planfile.read(path)))

    @deep_recursion()
    def __repr__(self) -> str:
        return "\n".join(plan_tree.tree_lines(self))

    @deep_recursion()
    def _repr_svg_(self) -> str | None:
        try:
            return views.draw(self, "svg", views.Request()).decode()
        except NoGraphviz:
            return None


@dataclass(frozen=True, repr=False, kw_only=True)
class Verdict(results.Verdict):
    """The verdict on one property. It is true only if that holds."""

    spec: Spec

    @deep_recursion()
    def __repr__(self) -> str:
        return "\n".join(verdict_lines(self, []))

    @deep_recursion()
    def _repr_html_(self) -> str:
        return Report("Verdict", (self,), spec=self.spec)._repr_html_()


@dataclass(frozen=True, repr=False, kw_only=True)
class Report(results.Report):
    """The verdicts of one query. It is true only if every property holds."""

    spec: Spec

    @deep_recursion()
    def save_replies(self, path: _Path, property: str | None = None) -> None:
        """Saves the other side's part of the first counterexample, or of the property with this text in it."""
        output.write(
            path,
            replies_file(select_counterexample(self, property)),
            [name for source in self.spec.sources for name in source.files],
        )

    @deep_recursion()
    def __repr__(self) -> str:
        return "\n".join(report_lines(self))

    @deep_recursion()
    def _repr_html_(self) -> str:
        from planner.rendering.html.markup import fragment
        from planner.rendering.html.verdicts import listed, verdict_table

        return fragment(verdict_table(self.spec, {self.name: self}), listed("What it rests on", self.assumptions))


@dataclass(frozen=True, repr=False)
class Planning(results.Planning):
    """The planner's answer. It is true only if a plan was found."""

    plan: Plan | None = None

    @deep_recursion()
    def __repr__(self) -> str:
        return "\n".join(plan_tree.planning_lines(self))

    @deep_recursion()
    def _repr_svg_(self) -> str | None:
        return self.plan._repr_svg_() if self.plan else None


@deep_recursion()
def load(
    path: _Path | None = None, *, text: str | None = None, echoes: Sequence[str] = (), fresh: Sequence[str] = ()
) -> Spec | System:
    """Reads and checks a spec or a system, from a file or from `text`.

    For an Arazzo workflow, or a file that uses one, `echoes` and `fresh` list what `--echoes` and `--fresh` would name.
    """
    if isinstance(echoes, str) or isinstance(fresh, str):
        raise TypeError("echoes= and fresh= each take a list of names")
    if (echoes or fresh) and (path is None or text is not None):
        raise TypeError("echoes= and fresh= go with a path")
    try:
        if path is not None and text is None:
            return specs.load_spec(path, Options(echoes=tuple(echoes), fresh=tuple(fresh)))
        if path is None and text is not None:
            return specs.load_from_text(text)
    except IsSystem as system:
        if echoes or fresh:
            raise
        return System.of(system)
    raise TypeError("load takes either a path or text=")


@deep_recursion()
def verify(
    spec: Spec | System | _Path,
    query: str | None = None,
    *,
    plan: plans.Plan | None = None,
    peers: Sequence[Spec | System | _Path | plans.Plan] = (),
    receive: Literal["first", "selective"] = "first",
    timeout: float = 30,
) -> Report:
    """Judges each property of a query over all runs of the protocol or, with `plan`, over those of the plan.

    With `peers`, it judges the runs that they allow, and whether the roles fit together. So it does for a system,
    with the properties of the whole and of each role. For both, `receive` is the command's `--receive`.
    """
    from planner.analysis import planfile, verify_roles
    from planner.analysis import verify as verifying

    graph, seconds = plan.graph if plan else None, specs.seconds(timeout)
    if receive not in ("first", "selective"):
        raise ValueError('receive= is "first" or "selective"')
    loaded, search = _spec_or_system(spec), verify_roles.Search(seconds, receive == "selective")
    if isinstance(loaded, System) and not (query or plan or peers):
        roles = list(loaded.roles.values())
        return _public(verify_roles.verify_system(roles, search), roles[0])
    theory = _loaded(loaded)
    if search.selective and not peers:
        raise TypeError("receive= goes with a system, or with peers=")
    asked = theory.query(query) if plan is None else planfile.query_in(plan, theory, query)
    if not peers:
        return _public(verifying.verify(theory, asked, graph, seconds), theory)
    others = list(map(verify_roles.as_peer, peers))
    return _public(verify_roles.verify_with(theory, asked, others, graph, search), theory)


@deep_recursion()
def plan(
    spec: Spec | System | _Path, query: str | None = None, *, linear: bool = False, timeout: float = 30
) -> Planning:
    """Looks for a plan that keeps every property of a query, and has the verifier check it."""
    from planner.analysis.plan import find_plan

    theory = _loaded(spec)
    found = find_plan(theory, theory.query(query), specs.seconds(timeout), linear)
    parts = _fields(found)
    parts["plan"] = found.plan and Plan(**_fields(found.plan))
    parts["report"] = None if found.report is None else _public(found.report, theory)
    return Planning(**parts)


@deep_recursion()
def render(
    subject: Spec | System | _Path | plans.Plan | Report,
    path: _Path,
    *,
    query: str | None = None,
    view: views.View | None = None,
    depth: int | None = None,
    start: int = 0,
    unfold: bool = False,
    property: str | None = None,
    timeout: float = 30,
) -> None:
    """Writes a picture or a page, in the format that the suffix of `path` names. Of a report, its counterexample."""
    suffix = views.format_of(path)
    if isinstance(subject, Report):
        data = views.encode(
            sequence_diagram.counterexample(subject.spec, select_counterexample(subject, property)), suffix
        )
    elif isinstance(subject, Theory | System | plans.Plan | str | os.PathLike):
        request = views.Request(query, view, depth, start, property, specs.seconds(timeout), unfold)
        loaded = subject if isinstance(subject, plans.Plan) else _spec_or_system(subject)
        if isinstance(loaded, System):
            data = views.draw_system(list(loaded.roles.values()), suffix, request)
        else:
            data = views.draw(loaded, suffix, request)
    else:
        raise DylogError(f"render draws a spec, a system, a plan or a report, not a {type(subject).__name__}")
    output.write(path, data)


def _public(report: results.Report, spec: Spec) -> Report:
    parts = _fields(report)
    parts["properties"] = tuple([Verdict(**_fields(verdict), spec=spec) for verdict in report.properties])
    return Report(**parts, spec=spec)


def _spec_or_system(given: Spec | System | _Path) -> Spec | System:
    return given if isinstance(given, Theory | System) else load(given)


def _loaded(spec: Spec | System | _Path) -> Spec:
    return spec if isinstance(spec, Theory) else specs.load_spec(spec)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}

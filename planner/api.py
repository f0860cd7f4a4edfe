"""The Python API. `planner` exports all of it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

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
) -> Spec:
    """Reads and checks a spec, from a file or from `text`.

    For an Arazzo workflow, or a file that uses one, `echoes` and `fresh` list what `--echoes` and `--fresh` would name.
    """
    if isinstance(echoes, str) or isinstance(fresh, str):
        raise TypeError("echoes= and fresh= each take a list of names")
    if path is not None and text is None:
        return specs.load_spec(path, Options(echoes=tuple(echoes), fresh=tuple(fresh)))
    if echoes or fresh:
        raise TypeError("echoes= and fresh= go with a path")
    if path is not None or text is None:
        raise TypeError("load takes either a path or text=")
    return specs.load_from_text(text)


@deep_recursion()
def verify(
    spec: Spec | _Path,
    query: str | None = None,
    *,
    plan: plans.Plan | None = None,
    peers: Sequence[Spec | _Path | plans.Plan] = (),
    timeout: float = 30,
) -> Report:
    """Judges each property of a query over all runs of the protocol or, with `plan`, over those of the plan.

    With `peers`, it judges the runs that they allow, and whether the roles fit together. So it does for the path of
    a system, with the properties of the whole and of each role.
    """
    from planner.analysis import planfile, verify_roles
    from planner.analysis import verify as verifying

    graph, seconds = plan.graph if plan else None, specs.seconds(timeout)
    try:
        theory = _loaded(spec)
    except IsSystem as system:
        if query or plan or peers:
            raise
        roles = specs.load_roles(system)
        return _public(verify_roles.verify_system(roles, verify_roles.Search(seconds)), roles[0])
    asked = theory.query(query) if plan is None else planfile.query_in(plan, theory, query)
    if not peers:
        return _public(verifying.verify(theory, asked, graph, seconds), theory)
    others = list(map(verify_roles.as_peer, peers))
    return _public(verify_roles.verify_with(theory, asked, others, graph, verify_roles.Search(seconds)), theory)


@deep_recursion()
def plan(spec: Spec | _Path, query: str | None = None, *, linear: bool = False, timeout: float = 30) -> Planning:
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
    subject: Spec | _Path | plans.Plan | Report,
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
    """Writes a picture or a page, in the format that the suffix of `path` names. Of a report, its counterexample.

    A system is given by its path.
    """
    suffix = views.format_of(path)
    if isinstance(subject, Report):
        data = views.encode(
            sequence_diagram.counterexample(subject.spec, select_counterexample(subject, property)), suffix
        )
    elif isinstance(subject, Theory | plans.Plan | str | os.PathLike):
        request = views.Request(query, view, depth, start, property, specs.seconds(timeout), unfold)
        try:
            data = views.draw(subject if isinstance(subject, plans.Plan) else _loaded(subject), suffix, request)
        except IsSystem as system:
            data = views.draw_system(specs.load_roles(system), suffix, request)
    else:
        raise DylogError(f"render draws a spec, a plan or a report, not a {type(subject).__name__}")
    output.write(path, data)


def _public(report: results.Report, spec: Spec) -> Report:
    parts = _fields(report)
    parts["properties"] = tuple([Verdict(**_fields(verdict), spec=spec) for verdict in report.properties])
    return Report(**parts, spec=spec)


def _loaded(spec: Spec | _Path) -> Spec:
    return spec if isinstance(spec, Theory) else load(spec)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}

"""Planning for a query that hides a first belief, when the plan for the belief as written is not valid for others.

The planner is given the spec with inputs standing in for the hidden values, so its plan can test and send them. A real
run has no such inputs. So the plan begins by looking the values up among its beliefs, and a test of a sign becomes a
test of the fluent. The result is a candidate, for the verifier to check like any other.
"""

from __future__ import annotations

from dataclasses import replace

from planner.language import parse_condition
from planner.model.ast.theory import Condition, Holds
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var, show
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import variables_of
from planner.prover.extraction.minimize import renumbered
from planner.prover.residual.terms import guard_text
from planner.verifier.noninterference.first_beliefs import Worlds, inputs_in


def by_beliefs(plan: plans.PlanGraph, worlds: Worlds) -> plans.PlanGraph:
    writer = _Writer(plan, worlds)
    nodes = [writer.node(node) for node in plan.nodes]
    if not (look_up := writer.look_up()):
        return replace(plan, nodes=tuple(nodes))
    return renumbered(replace(plan, nodes=(*nodes, look_up)), start=len(nodes))


class _Writer:
    def __init__(self, plan: plans.PlanGraph, worlds: Worlds) -> None:
        self.worlds, self.taken = worlds, {var.name for var in variables_of(plan)}
        self.signs: dict[str, Term] = {}
        for each in worlds.statements:
            if isinstance(each.condition, Holds):
                self.signs[inputs_in([each.condition.term])[0]] = each.beliefs[0]
        self.registers: dict[str, Var] = {}

    def look_up(self) -> plans.Branch | None:
        """Binds the registers that the plan has come to read."""
        stated = [each.beliefs[0] for each in self.worlds.statements]
        read = [belief for belief in stated if self.registers.keys() & inputs_in([belief])]
        if not read:
            return None
        guard = parse_condition(
            ", ".join([show(self.term(belief)) for belief in read]), self.worlds.problem.theory.agent
        )
        return plans.Branch((plans.Case(guard, 0, tuple(self.registers.values())),))

    def node(self, node: plans.Node) -> plans.Node:
        if isinstance(node, plans.Act | plans.Sense):
            node = replace(node, event=Struct(node.event.name, tuple(map(self.term, node.event.args))))
        if isinstance(node, plans.Sense | plans.Wait):
            return replace(node, arms=tuple([replace(arm, pattern=self.term(arm.pattern)) for arm in node.arms]))
        if isinstance(node, plans.Branch):
            return plans.Branch(
                tuple([replace(case, guard=case.guard and self.guard(case.guard)) for case in node.cases])
            )
        if isinstance(node, plans.Let):
            values = tuple([(var, self.term(value)) for var, value in node.values])
            return plans.Let(values, tuple([(var, self.guard(test)) for var, test in node.tests]), node.next)
        return node

    def guard(self, guard: Condition) -> Condition:
        return parse_condition(guard_text(guard, self.term), self.worlds.problem.theory.agent)

    def term(self, term: Term) -> Term:
        if not isinstance(term, Struct) or not term.flags & t.UNEVALUATED:
            return term
        if term.name != t.INPUT or (name := str(term.args[0])) not in self.worlds.stand_ins:
            return Struct(term.name, tuple(map(self.term, term.args)))
        return self.signs[name] if name in self.signs else self.register(name)

    def register(self, stand_in: str) -> Var:
        """Named after the fluent, as its stand-in is."""
        if stand_in not in self.registers:
            stem = stand_in.rstrip("_").rpartition("_")[0].title()
            name = stem if stem[:1].isupper() and stem.isidentifier() else "Hidden"
            while name in self.taken:
                name += "_"
            self.taken.add(name)
            self.registers[stand_in] = Var(name)
        return self.registers[stand_in]

"""Invariants for a loop over a list, by Houdini over the program's own tests.

What a test has said of all items stays true while a loop goes through them, but Spacer sees only the items that one
clause reads. Here each question goes to z3 with the functions and their instances.

The candidates that are left at the end are inductive together, so each holds whenever a run is at its head.
"""

from __future__ import annotations

from planner.model.logic.formulas import ZERO, Guard, Sum, all_of, any_of, at_most, both, negate, symbols
from planner.model.logic.places import all_conjuncts
from planner.model.logic.quantifiers import renaming
from planner.symbolic.cfa.graph import Location
from planner.symbolic.checking.block_encoding import BlockEncoding, Marks
from planner.symbolic.solver.budget import Budget


def excludes(encoding: BlockEncoding, marks: Marks, budget: Budget) -> bool:
    """True only if no run reaches a marked state."""
    solver = budget.z3.solver(budget)
    held = {entry: _candidates(encoding, entry, marks) for entry in encoding.blocks}
    todo = dict.fromkeys(encoding.blocks)
    while todo:
        del todo[entry := next(iter(todo))]
        for head, arrives in encoding.blocks[entry].arrives.items():
            given, live = both(all_of(held[entry]), arrives), encoding.live[head]
            later = renaming(live, [encoding.next[symbol] for symbol in live])
            kept = [each for each in held[head] if solver.check(both(given, negate(later.guard(each)))) is None]
            if len(kept) < len(held[head]):
                held[head], todo[head] = kept, None
    meets = [both(all_of(held[entry]), block.meets(marks)) for entry, block in encoding.blocks.items()]
    return solver.check(any_of(meets)) is None


def _candidates(encoding: BlockEncoding, head: Location, marks: Marks) -> list[Guard]:
    if not head.is_head:
        return []
    live = set(encoding.live[head])
    tests = [part for edge in encoding.graph.edges for part in all_conjuncts(edge.guard)]
    found = [test for test in tests if live.difference(head.phis).issuperset(symbols([test]))]
    found += [at_most(ZERO, Sum.of(phi)) for phi in head.phis if phi.kind == "int"]
    found.append(negate(marks.get(head, False)))
    return [each for each in dict.fromkeys(found) if each is not True and live.issuperset(symbols([each]))]

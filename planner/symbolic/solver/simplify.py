"""Shortens a condition for reading, by an irredundant cover of prime implicants under a care set.

z3 checks each step, so the result agrees with the original wherever the care set holds. It need not be the shortest.
"""

from __future__ import annotations

from planner.model.graphs import depth_first
from planner.model.logic.formulas import Formula, Guard, all_of, any_of, negate, symbols
from planner.symbolic.solver.smt import Solver

MAX_ATOMS = 40
MAX_CLAUSES = 12


def atoms_of(guard: Guard) -> list[Formula]:
    search = depth_first([] if isinstance(guard, bool) else [guard], lambda formula: formula.parts)
    return [formula for formula in search.preorder if not formula.parts]


def size(guard: Guard) -> int:
    """How many atoms the guard has when it is written out."""
    if isinstance(guard, bool):
        return 0
    sizes: dict[Formula, int] = {}

    def visit(formula: Formula) -> int:
        if formula not in sizes:
            sizes[formula] = sum([visit(part) for part in formula.parts]) or 1
        return sizes[formula]

    return visit(guard)


def simplify(solver: Solver, guard: Guard, *care: Guard) -> Guard:
    """A guard that agrees with this one wherever `care` holds."""
    if isinstance(guard, bool) or solver.check(*care, guard) is None:
        return guard is True
    if solver.check(*care, negate(guard)) is None:
        return True
    atoms = atoms_of(guard)
    if len(atoms) == 1 or len(atoms) > MAX_ATOMS:
        return guard
    candidates: list[Guard] = [guard]
    if (cubes := _cover(solver, guard, atoms, care)) is not None:
        candidates.insert(0, any_of([all_of(cube) for cube in cubes]))
    if size(candidates[0]) > 2 and (cubes := _cover(solver, negate(guard), atoms, care)) is not None:
        candidates.insert(1, all_of([any_of(map(negate, cube)) for cube in cubes]))
    return min(candidates, key=size)


def _cover(solver: Solver, guard: Guard, atoms: list[Formula], care: tuple[Guard, ...]) -> list[list[Guard]] | None:
    """Conjunctions, none with a literal to spare, of which one holds just where the guard does."""
    cubes: list[list[Guard]] = []
    unknowns = symbols([guard])
    while model := solver.check(*care, guard, *[negate(all_of(cube)) for cube in cubes]):
        if len(cubes) == MAX_CLAUSES:
            return None
        values = model.values(unknowns)
        cube = [atom if values.guard(atom) else negate(atom) for atom in atoms]
        for literal in list(cube):
            rest = [other for other in cube if other is not literal]
            if solver.check(*care, negate(guard), *rest) is None:
                cube = rest
        cubes.append(cube)
    for cube in list(cubes):
        others = [other for other in cubes if other is not cube]
        if others and solver.check(*care, *cube, *[negate(all_of(other)) for other in others]) is None:
            cubes = others
    return cubes

"""Reduced ordered binary decision diagrams (BDDs) over the atoms of formulas.

Within one manager, two BDDs are the same object just if they are the same Boolean function of their atoms. A
comparison is an opaque atom, so one that `has_arithmetic` may be empty without being `NEVER`: only z3 can tell.

The newest symbols are at the top. Going backwards over an edge replaces just those, so it costs little however
much the rest of the BDD says about earlier steps. But symbols that belong together can be given `anchors`, which keep
them side by side: N conditions that each tie an old symbol to a new one would otherwise take 2^N nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import product

from planner.model.logic.formulas import Formula, Guard, Substitution, both, either, negate
from planner.symbolic.solver.budget import Budget


class Bdd:
    __slots__ = ("_atoms", "atom", "has_arithmetic", "high", "level", "low", "newest")

    def __init__(
        self,
        level: tuple[int, ...],
        atom: Formula | None = None,
        low: Bdd | None = None,
        high: Bdd | None = None,
    ) -> None:
        self.level, self.atom = level, atom
        self._atoms: list[Formula] | None = None
        self.low, self.high = low or self, high or self
        self.newest: int = max(atom.newest, self.low.newest, self.high.newest) if atom else -1
        is_comparison = atom is not None and atom.op != "symbol"
        self.has_arithmetic: bool = is_comparison or bool(low and high and (low.has_arithmetic or high.has_arithmetic))

    def nodes(self) -> Iterator[Bdd]:
        seen, todo = {NEVER, ALWAYS}, [self]
        while todo:
            node = todo.pop()
            if node not in seen:
                seen.add(node)
                yield node
                todo += (node.low, node.high)

    def size(self) -> int:
        return len(self.atoms())

    def atoms(self) -> list[Formula]:
        """The atom of each node."""
        if self._atoms is None:
            self._atoms = [node.atom for node in self.nodes() if node.atom]
        return self._atoms


_LOWEST = -(10**12)  # an atom that only calls a function on constants has a negative level too
NEVER, ALWAYS = Bdd((_LOWEST, 0)), Bdd((_LOWEST, 1))


class BddManager:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.anchors: Mapping[int, int] = {}  # by a symbol's age, the age beside which it stands; set before any use
        self._unique: dict[tuple[Formula, Bdd, Bdd], Bdd] = {}
        self._choices: dict[tuple[Bdd, Bdd, Bdd], Bdd] = {}
        self._of: dict[Guard, Bdd] = {True: ALWAYS, False: NEVER}
        self._formulas: dict[Bdd, Guard] = {ALWAYS: True, NEVER: False}

    def _node(self, like: Bdd, low: Bdd, high: Bdd) -> Bdd:
        if low is high:
            return low
        assert like.atom is not None
        key = like.atom, low, high
        node = self._unique.get(key)
        if node is None:
            node = self._unique[key] = Bdd(like.level, like.atom, low, high)
            if not len(self._unique) % 4096:
                self.budget.check()
        return node

    def ite(self, test: Bdd, then: Bdd, otherwise: Bdd) -> Bdd:
        if test is ALWAYS or then is otherwise:
            return then
        if test is NEVER:
            return otherwise
        if then is ALWAYS and otherwise is NEVER:
            return test
        key = test, then, otherwise
        result = self._choices.get(key)
        if result is None:
            top = test if test.level >= then.level else then
            top = top if top.level >= otherwise.level else otherwise
            a, b, c = test.atom is top.atom, then.atom is top.atom, otherwise.atom is top.atom
            low = self.ite(test.low if a else test, then.low if b else then, otherwise.low if c else otherwise)
            high = self.ite(test.high if a else test, then.high if b else then, otherwise.high if c else otherwise)
            result = self._choices[key] = self._node(top, low, high)
        return result

    def both(self, a: Bdd, b: Bdd) -> Bdd:
        return self.ite(a, b, NEVER)

    def either(self, a: Bdd, b: Bdd) -> Bdd:
        return self.ite(a, ALWAYS, b)

    def unless(self, a: Bdd, b: Bdd) -> Bdd:
        return self.ite(b, NEVER, a)

    def negate(self, a: Bdd) -> Bdd:
        return self.ite(a, NEVER, ALWAYS)

    def all_of(self, parts: list[Bdd]) -> Bdd:
        return self._fold(self.both, ALWAYS, parts)

    def any_of(self, parts: list[Bdd]) -> Bdd:
        return self._fold(self.either, NEVER, parts)

    def _fold(self, join: Callable[[Bdd, Bdd], Bdd], result: Bdd, parts: list[Bdd]) -> Bdd:
        # Oldest first, so that each part is laid on top of the rest.
        for part in sorted(parts, key=lambda part: part.level):
            result = join(part, result)
        return result

    def of(self, guard: Guard) -> Bdd:
        result = self._of.get(guard)
        if result is None:
            assert isinstance(guard, Formula)
            parts = [self.of(part) for part in guard.parts]
            if guard.op == "not":
                result = self.negate(parts[0])
            elif parts:
                result = self.all_of(parts) if guard.op == "and" else self.any_of(parts)
            else:
                level = self.anchors.get(guard.newest, guard.newest), guard.newest, len(self._of)
                result = self._node(Bdd(level, guard, NEVER, ALWAYS), NEVER, ALWAYS)
            self._of[guard] = result
        return result

    def formula(self, node: Bdd) -> Guard:
        result = self._formulas.get(node)
        if result is None:
            assert node.atom is not None
            low, high = self.formula(node.low), self.formula(node.high)
            if high is True or low is True:
                result = either(node.atom, low) if high is True else either(negate(node.atom), high)
            else:
                result = either(both(node.atom, high), both(negate(node.atom), low))
            self._formulas[node] = result
        return result

    def substitute(self, node: Bdd, values: Substitution, oldest: int) -> Bdd:
        """`values` must replace no symbol older than `oldest`."""
        done: dict[Bdd, Bdd] = {}

        def visit(node: Bdd) -> Bdd:
            if node.atom is None or node.newest < oldest:
                return node
            if node not in done:
                test = self.of(values.guard(node.atom))
                done[node] = self.ite(
                    test, NEVER if test is NEVER else visit(node.high), NEVER if test is ALWAYS else visit(node.low)
                )
            return done[node]

        return visit(node)

    def split(self, node: Bdd, oldest: int) -> dict[Bdd, Bdd]:
        """The parts that hold only symbols older than `oldest`, each with the condition that leads to it."""
        done: dict[Bdd, dict[Bdd, Bdd]] = {}

        def visit(node: Bdd) -> dict[Bdd, Bdd]:
            if node.atom is None or node.newest < oldest:
                return {node: ALWAYS}
            if node not in done:
                low, high = visit(node.low), visit(node.high)
                if node.atom.newest >= oldest:
                    parts = {part: self._node(node, low.get(part, NEVER), high.get(part, NEVER)) for part in low | high}
                else:
                    pairs = product(low, high)
                    parts = {self._node(node, a, b): self.both(low[a], high[b]) for a, b in pairs}
                done[node] = {part: condition for part, condition in parts.items() if condition is not NEVER}
            return done[node]

        return {part: condition for part, condition in visit(node).items() if part is not NEVER}

    def restrict(self, node: Bdd, care: Bdd) -> Bdd:
        """Coudert and Madre's restrict: a BDD, as a rule smaller, that agrees with `node` wherever `care` holds."""
        done: dict[tuple[Bdd, Bdd], Bdd] = {}

        def visit(node: Bdd, care: Bdd) -> Bdd:
            if node.atom is None or care.atom is None:
                return node
            if (node, care) not in done:
                low, high = (care.low, care.high) if care.atom is node.atom else (care, care)
                if care.level > node.level:
                    result = visit(node, self.either(care.low, care.high))
                elif low is NEVER or high is NEVER:
                    result = visit(node.high, high) if low is NEVER else visit(node.low, low)
                else:
                    result = self._node(node, visit(node.low, low), visit(node.high, high))
                done[node, care] = result
            return done[node, care]

        return visit(node, care)

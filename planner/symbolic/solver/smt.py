"""The SMT layer over z3: satisfiability, quantifier elimination and Horn clauses, in linear integer arithmetic.

Where z3 has no answer, `Undecided` is raised, so `None` from a check is a proof. Formulas go in as SMT-LIB text,
which is several times faster than z3's API.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial, reduce
from itertools import compress, count
from typing import Any, NamedTuple

import z3

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import (
    ZERO,
    Formula,
    Guard,
    Operation,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    at_most,
    both,
    either,
    equal,
    negate,
    operate,
    same,
    symbols,
    walk,
)
from planner.model.logic.functions import IF, Function, FunctionCall, Interpretation
from planner.model.logic.quantifiers import Application, Bound, Exists, Relation
from planner.symbolic.solver.deadline import Deadline
from planner.symbolic.solver.instantiation import axioms
from planner.symbolic.solver.purification import linearized, purified, without_functions

Names = Callable[[Symbol], str]
PROJECTED = "!"
_FIRST_SLICE = 0.4  # seconds
_MAX_IDLE_FLAGS = 100

# Left to itself, z3 takes Ctrl-C while it works, and then only says that it has no answer.
z3.set_param("ctrl_c", False)


def plain_name(symbol: Symbol) -> str:
    return f"s{symbol.newest}"


def _number(n: int) -> str:
    return str(n) if n >= 0 else f"(- {-n})"


def _sort(symbol: Symbol) -> str:
    """For a relation, its signature."""
    if isinstance(symbol, Relation):
        return f"({' '.join(map(_sort, symbol.parameters))}) Bool"
    return "Bool" if symbol.kind == "bool" else "Int"


class SmtText(NamedTuple):
    """A formula in SMT-LIB, and the sort of each name that is free in it."""

    body: str
    free: dict[str, str]

    def replace(self, old: str, new: str) -> SmtText:
        return SmtText(self.body.replace(old, new), {name.replace(old, new): sort for name, sort in self.free.items()})

    def bind(self, quantifier: str, names: Iterable[str]) -> SmtText:
        bound = {name: self.free[name] for name in names if name in self.free}
        if not bound:
            return self
        head = "".join(f"({name} {sort})" for name, sort in bound.items())
        return SmtText(f"({quantifier} ({head}) {self.body})", {n: s for n, s in self.free.items() if n not in bound})


def to_smtlib(guard: Guard, names: Names = plain_name, congruent: bool = False, about: Sequence[Sum] = ()) -> SmtText:
    """With the axioms of its functions, and of the calls that it is also `about`."""
    text = without_axioms(guard, names, congruent)
    has_calls = about or any(sort.endswith(") Int") for sort in text.free.values())
    return without_axioms(both(guard, axioms([guard, *about])), names, congruent) if has_calls else text


def without_axioms(guard: Guard, names: Names, congruent: bool) -> SmtText:
    """Each compound part is named by a `let`, so the text is as large as the formula's graph, not its tree.

    If `congruent`, `x - y = 0` is written `x = y`, which z3 decides by congruence closure and not by arithmetic.
    """
    if isinstance(guard, bool):
        return SmtText("true" if guard else "false", {})
    free: dict[str, str] = {}
    written: dict[Formula, str] = {}
    lets: list[str] = []

    def name(symbol: Symbol) -> str:
        if isinstance(symbol, FunctionCall):
            return written.get(symbol) or written.setdefault(symbol, _call(symbol, name, free))
        text = names(symbol)
        if not isinstance(symbol, Bound):
            free[text] = _sort(symbol)
        return text

    todo = [guard]
    while todo:
        formula = todo[-1]
        missing = [part for part in formula.parts if part not in written]
        if missing:
            todo += missing
            continue
        todo.pop()
        if formula in written:
            continue
        if isinstance(formula, Symbol):
            written[formula] = name(formula)
        elif formula.op == "not":
            written[formula] = f"(not {written[formula.parts[0]]})"
        elif formula.parts:
            lets.append(f"(let ((f{len(lets)} ({formula.op} {' '.join([written[part] for part in formula.parts])})))")
            written[formula] = f"f{len(lets) - 1}"
        elif isinstance(formula, Application | Exists):
            written[formula] = _first_order(formula, name, free)
        elif congruent and formula.op == "=" and [n for _, n in formula.sum.terms] == [1, -1]:
            (a, _), (b, _) = formula.sum.terms
            sides = Sum(((a, 1),), formula.sum.constant), Sum.of(b)
            written[formula] = applied("=", [sum_to_smtlib(side, name) for side in sides])
        else:
            left = sum_to_smtlib(Sum(formula.sum.terms, 0), name)
            if formula.op == "|":
                written[formula] = f"(= (mod {left} {formula.modulus}) {-formula.sum.constant % formula.modulus})"
            else:
                written[formula] = f"({formula.op} {left} {_number(-formula.sum.constant)})"
    return SmtText("".join(lets) + written[guard] + ")" * len(lets), free)


def _value(value: Value, names: Names, free: dict[str, str]) -> str:
    if isinstance(value, Sum):
        return sum_to_smtlib(value, names)
    inner = without_axioms(value, names, True)
    free.update(inner.free)
    return inner.body


def _call(call: FunctionCall, name: Names, free: dict[str, str]) -> str:
    arguments = [_value(argument, name, free) for argument in call.arguments]
    if call.function is IF:
        return applied("ite", arguments)
    sorts = ["Int" if isinstance(argument, Sum) else "Bool" for argument in call.arguments]
    free[call.function.name] = f"({' '.join(sorts)}) Int"
    return applied(call.function.name, arguments)


def _first_order(formula: Application | Exists, name: Names, free: dict[str, str]) -> str:
    """A projection of a relation is a predicate of its own, which `QuantifiedSolver` defines."""

    def text(value: Value, names: Names = name) -> str:
        return _value(value, names, free)

    if isinstance(formula, Application):
        return applied(name(formula.relation), [text(argument) for argument in formula.arguments])
    if formula.projection:
        row, given = formula.projection
        predicate = name(row.relation) + PROJECTED + "".join([str(int(is_given)) for is_given in given])
        free[predicate] = f"({' '.join(map(_sort, compress(row.relation.parameters, given)))}) Bool"
        return applied(predicate, [text(argument) for argument in compress(row.arguments, given)])
    own: dict[Symbol, str] = {variable: f"q{formula.height}.{n}" for n, variable in enumerate(formula.bound)}
    body = text(formula.body, lambda symbol: own.get(symbol) or name(symbol))
    return f"(exists ({''.join([f'({bound} {_sort(variable)})' for variable, bound in own.items()])}) {body})"


def applied(function: str, arguments: Sequence[str]) -> str:
    return f"({function} {' '.join(arguments)})" if arguments else function


def sum_to_smtlib(total: Sum, name: Names) -> str:
    leaves = [(_operation(s, name) if isinstance(s, Operation) else name(s), n) for s, n in total.terms]
    terms = [leaf if n == 1 else f"(* {_number(n)} {leaf})" for leaf, n in leaves]
    terms += [_number(total.constant)] if total.constant or not terms else []
    return terms[0] if len(terms) == 1 else f"(+ {' '.join(terms)})"


def _operation(operation: Operation, name: Names) -> str:
    """With cases it is linear. A product without any is left to z3's nonlinear arithmetic, which may give up."""
    op, left, right = operation.op, sum_to_smtlib(operation.left, name), sum_to_smtlib(operation.right, name)
    if op == "max":
        return f"(ite (<= {left} {right}) {right} {left})"
    if operation.cases is None:
        return f"({op} {left} {right})"
    *earlier, last = map(_number, operation.cases)
    tests = "".join([f"(ite (= right {n}) ({op} left {n}) " for n in earlier])
    return f"(let ((left {left}) (right {right})) {tests}({op} left {last}){')' * len(earlier)})"


def conjoin(texts: Sequence[SmtText]) -> SmtText:
    return SmtText(
        f"(and true {' '.join([text.body for text in texts])})", {n: s for x in texts for n, s in x.free.items()}
    )


class Model:
    is_realistic = True  # see `Path`

    def __init__(self, model: Any, context: Any) -> None:
        self._model, self._context = model, context

    def values(self, wanted: Iterable[Symbol], names: Names = plain_name) -> Substitution:
        context, model = self._context.ref(), self._model.model
        sorts = {"Bool": z3.BoolSort(self._context), "Int": z3.IntSort(self._context)}
        found: dict[Symbol, Value] = {}
        for symbol in wanted:
            sort = _sort(symbol)
            constant = z3.Z3_mk_func_decl(
                context, z3.Z3_mk_string_symbol(context, names(symbol)), 0, None, sorts[sort].ast
            )
            value = z3.Z3_model_get_const_interp(context, model, constant)
            if sort == "Bool":
                found[symbol] = bool(value) and z3.Z3_get_bool_value(context, value) == z3.Z3_L_TRUE
            else:
                found[symbol] = Sum.of(int(z3.Z3_get_numeral_string(context, value)) if value else 0)
        return Interpretation(found, self._meaning)

    def _meaning(self, function: Function, arguments: Sequence[Value]) -> int | None:
        context = self._context
        given = [z3.IntVal(a.constant, context) if isinstance(a, Sum) else z3.BoolVal(a, context) for a in arguments]
        declared = z3.Function(function.name, *[argument.sort() for argument in given], z3.IntSort(context))
        value = self._model.eval(declared(*given))
        return int(value.as_long()) if z3.is_int_value(value) else None


class Z3:
    """One z3 context. A fresh one for each job gives the same counterexample every time, and is safe in a thread."""

    def __init__(self) -> None:
        self._eliminated: dict[tuple[Guard, tuple[Symbol, ...]], Guard] = {}

    @cached_property
    def context(self) -> Any:
        """Made on first use: one takes milliseconds to make, and megabytes to keep."""
        return z3.Context()

    def parse(self, text: SmtText, preamble: str = "") -> Any:
        declared = "".join([f"(declare-fun {name} {'' if s[0] == '(' else '() '}{s})" for name, s in text.free.items()])
        return z3.parse_smt2_string(f"{preamble}{declared}(assert {text.body})", ctx=self.context)[0]

    def solver(self, budget: Deadline) -> Solver:
        return Solver(self, budget)

    def satisfiable(self, guard: Guard, budget: Deadline) -> bool:
        return guard if isinstance(guard, bool) else self.solver(budget).check(guard) is not None

    def eliminate(self, bound: Sequence[Symbol], guard: Guard, budget: Deadline) -> Guard:
        """A formula without quantifiers that says: for some values of `bound`, the guard holds."""
        key = guard, tuple(bound)
        if key not in self._eliminated:
            bound, guard, restore = purified(bound, guard)
            known = {plain_name(symbol): symbol for symbol in symbols([guard])}
            goal = z3.Goal(ctx=self.context)
            goal.add(question := self.parse(to_smtlib(guard).bind("exists", map(plain_name, bound))))
            # `qe2` has been seen to turn a formula with no quantifier into `true`.
            tactic = z3.TryFor(
                z3.Then("qe-light", "qe", "simplify", ctx=self.context), _milliseconds(budget), self.context
            )
            try:
                result = _Reader(known).guard(answer := tactic(goal).as_expr())
            except z3.Z3Exception:
                raise budget.exhausted() from None
            if any(part.op == "|" for part in walk([guard, result])):
                self._confirm(question, answer, budget)
            self._eliminated[key] = restore.guard(result)
        return self._eliminated[key]

    def _confirm(self, question: Any, answer: Any, budget: Deadline) -> None:
        """`qe` is now and then wrong on remainders, so another decision procedure checks it, in both directions."""
        for difference in ([question, z3.Not(answer)], [z3.Not(question), answer]):
            solver = z3.Tactic("qsat", ctx=self.context).solver()
            solver.add(difference)
            if timed_check(solver, budget) != z3.unsat:
                budget.check()
                raise Undecided(
                    "z3 could not be relied on for a condition with remainders; give the values small ranges"
                )

    def has_invariant(
        self, predicates: Mapping[str, Sequence[Symbol]], rules: Sequence[HornClause], budget: Deadline
    ) -> bool:
        """Whether the predicates can be chosen so that all the rules hold. Spacer's choice is checked afresh."""
        preamble = "".join(f"(declare-fun {p} ({' '.join(map(_sort, args))}) Bool)" for p, args in predicates.items())
        texts, gave_up = [rule.text() for rule in rules], 0
        # Spacer's global guidance helps on some loops and hurts on others, so it is tried off and on, ever longer.
        for turn in count():
            settings = {"fp.spacer.global": bool(turn % 2)}
            solver = z3.SolverFor("HORN", ctx=self.context)
            inlining = dict.fromkeys(["fp.xform.inline_linear", "fp.xform.inline_eager", "fp.xform.slice"], False)
            for option, value in (inlining | settings).items():
                solver.set(option, value)
            solver.add([self.parse(text.bind("forall", text.free), preamble) for text in texts])
            budget.check()
            answer = timed_check(solver, share := budget.share(min(1, _FIRST_SLICE * 4 ** (turn // 2) / budget.left)))
            if answer == z3.unsat:
                return False
            if answer == z3.sat and all(self._valid(self.parse(t, preamble), solver.model(), budget) for t in texts):
                return True
            gave_up = gave_up + 1 if share.left > 0 else 0
            if gave_up == 2:
                break
        raise budget.exhausted()

    def _valid(self, rule: Any, invariants: Any, budget: Deadline) -> bool:
        solver = z3.Solver(ctx=self.context)
        solver.add(z3.Not(invariants.eval(rule)))
        return bool(timed_check(solver, budget) == z3.unsat)


class Call(NamedTuple):
    predicate: str
    arguments: Sequence[Symbol]

    def text(self) -> str:
        return applied(self.predicate, [plain_name(argument) for argument in self.arguments])

    def named(self, names: Substitution) -> Call:
        """With a symbol for each argument that is a call of a function."""
        return Call(self.predicate, [names.sum(Sum.of(a)).terms[0][0] if a.op == "call" else a for a in self.arguments])


class HornClause(NamedTuple):
    """Where `given` and the guard hold, so does `then`. With no `then`, they cannot both hold."""

    given: Call | None
    guard: Guard
    then: Call | None

    def text(self) -> SmtText:
        calls = self.given, self.then
        guard, names = without_functions(self.guard, *[call.arguments if call else () for call in calls])
        body, (first, second) = to_smtlib(linearized(guard)), [call and call.named(names) for call in calls]
        arguments = [symbol for call in (first, second) if call for symbol in call.arguments]
        given, then = first.text() if first else "true", second.text() if second else "false"
        free = body.free | {plain_name(symbol): _sort(symbol) for symbol in arguments}
        return SmtText(f"(=> (and {given} {body.body}) {then})", free)


def _milliseconds(budget: Deadline) -> int:
    budget.check()
    return max(1, int(min(budget.left, 1e6) * 1000))


def timed_check(solver: Any, budget: Deadline, *flags: Any) -> Any:
    solver.set("timeout", _milliseconds(budget))
    budget.count("questions to z3")
    with budget.timing("z3"):
        return solver.check(*flags)


class Solver:
    def __init__(self, owner: Z3, budget: Deadline) -> None:
        self._owner, self.budget = owner, budget
        self._solver = z3.SimpleSolver(ctx=owner.context)
        self._flags: dict[Guard | str, Any] = {}
        self._has_base = False

    def limit(self, steps: int) -> None:
        """From now on a check gives up after so many of z3's own steps, whatever time is left."""
        self._solver.set("rlimit", steps)

    def add(self, formula: Guard | SmtText) -> None:
        self._has_base = True
        self._solver.add(self._owner.parse(formula if isinstance(formula, SmtText) else to_smtlib(formula)))

    def _flag(self, formula: Guard | SmtText) -> Any:
        """The formula's activation literal, so that what the solver learns outlasts one check."""
        key = formula.body if isinstance(formula, SmtText) else formula
        if key not in self._flags:
            self._flags[key] = z3.FreshBool("on", self._owner.context)
            text = formula if isinstance(formula, SmtText) else to_smtlib(formula)
            self._solver.add(z3.Implies(self._flags[key], self._owner.parse(text)))
        return self._flags[key]

    def check(self, *assumed: Guard | SmtText) -> Model | None:
        """A model of all that was added and is assumed, or None if there is none."""
        if any(formula is False for formula in assumed):
            return None
        if not self._has_base and len(self._flags) > _MAX_IDLE_FLAGS + 2 * len(assumed):
            self._solver.reset()  # formulas that are switched off still slow it down
            self._flags.clear()
        flags = [self._flag(formula) for formula in assumed if formula is not True]
        answer = timed_check(self._solver, self.budget, *flags)
        if answer == z3.unknown:
            why = self._solver.reason_unknown()
            raise self.budget.exhausted() if self.budget.left < 0.1 else Undecided(f"z3 gave up: {why}")
        return Model(self._solver.model(), self._owner.context) if answer == z3.sat else None

    def preferring(
        self, model: Model, assumed: Sequence[Guard | SmtText], preferences: Sequence[Guard | SmtText]
    ) -> Model:
        """A model of `assumed` that meets what preferences it can, the earlier first. `model` need meet none."""
        if not preferences:
            return model
        if better := self.check(*assumed, *preferences):
            return better
        granted = list(assumed)
        for preference in preferences:
            if better := self.check(*granted, preference):
                model = better
                granted.append(preference)
        return model


class _Reader:
    """Reads back what z3's quantifier elimination writes."""

    def __init__(self, known: dict[str, Symbol]) -> None:
        self._known = known
        self._read: dict[int, Guard] = {}

    def guard(self, expression: Any) -> Guard:
        if expression.get_id() not in self._read:
            self._read[expression.get_id()] = self._guard(expression)
        return self._read[expression.get_id()]

    def _guard(self, e: Any) -> Guard:
        if not z3.is_app(e):
            raise Undecided("z3 could not take a quantifier out of a condition on the values")
        op, args = e.decl().name(), e.children()
        if not args:
            return op == "true" if op in ("true", "false") else self._known[op]
        if z3.is_bool(args[0]):
            parts = [self.guard(arg) for arg in args]
            joins: dict[str, Callable[[], Guard]] = {
                "and": lambda: all_of(parts),
                "or": lambda: any_of(parts),
                "not": lambda: negate(parts[0]),
                "=": lambda: same(parts[0], parts[1]),
                "if": lambda: either(both(parts[0], parts[1]), both(negate(parts[0]), parts[2])),
            }
            if op in joins:
                return joins[op]()
        elif op in ("=", "<=", ">=", "<", ">"):
            return self._comparison(op, args[0], args[1])
        raise Undecided(f"a condition on the values needs `{op}`, which plans cannot say")

    def _comparison(self, op: str, left: Any, right: Any) -> Guard:
        total = self._sum(left).plus(self._sum(right), -1).times(-1 if ">" in op else 1)
        return equal(total, ZERO) if op == "=" else at_most(total, Sum.of(0 if "=" in op else -1))

    def _sum(self, e: Any) -> Sum:
        if z3.is_int_value(e):
            return Sum.of(e.as_long())
        op, parts = e.decl().name(), [self._sum(arg) for arg in e.children() if z3.is_int(arg)]
        if not parts:
            return Sum.of(self._known[op])
        if op == "*" or (op in ("div", "mod") and not parts[1].terms and parts[1].constant > 0):
            return reduce(partial(operate, op), parts)
        if op not in ("+", "-"):
            raise Undecided(f"a condition on the values needs `{op}`, which plans cannot say")
        total = parts[0].times(-1) if op == "-" and len(parts) == 1 else parts[0]
        for part in parts[1:]:
            total = total.plus(part, 1 if op == "+" else -1)
        return total


class EagerSolver(Solver):
    """With relevancy propagation off, for formulas where it costs more than it saves."""

    def __init__(self, owner: Z3, budget: Deadline) -> None:
        super().__init__(owner, budget)
        self._solver.set("relevancy", 0)

"""Small stories about one secret that is no input: a first belief, a message, or a fluent that events settle."""

from tests.differential.generator.words import Words

DECLARATIONS = """agent me.
message note(From, To, What). message quote(From, To, Price). message usual(From, To, Price).
message heads(From, To). message tails(From, To). message ask(From, To). message warn(From, To).
known(spy). known(shop). known(coin).
"""
FIRST_VALUES = ["1", "2", "none", "red", "false", '"x"', "[]", "box(red)", "box(1)"]


class Secrets(Words):
    def __init__(self, seed):
        super().__init__(seed)
        self.kind = ["first value", "first sign", "message", "message", "value", "sign", "sign"][seed % 7]
        self.lines, self.steps_left = [], self.pick(3, 4, 5, 6)
        self.verb = "may cause" if seed % 3 == 0 else "causes"
        self.has_input = self.chance(0.3)

    def spec(self):
        hidden = self.secret()
        self.lines += ["input n: 1..2."] * self.has_input
        if self.kind in ("message", "value", "sign") and self.chance(0.25):
            self.lines.append(f"told quote(_, self, P) if P {self.pick('<= 2', '!= 1', '> 1')}.")
        if self.chance(0.2):
            self.lines.append("ask(self, To) expects quote(To, self, P: 1..3) | tails(To, self).")
        scope = []
        first = ["usual(lab, self, Usual: 1..2)"] if "base(U)" in "".join(self.lines) else []
        first += [self.part(scope, 1)] * self.chance(0.3) + [self.source(scope)] * ("first" not in self.kind)
        program = "; ".join([*first, self.program(scope)])
        return DECLARATIONS + "\n".join([*self.lines, f"query main: do {program}", f"    hides {hidden} from spy.\n"])

    def secret(self):
        match self.kind:
            case "first value":
                self.lines += ["secret level(_).", f"initially level({self.pick(*FIRST_VALUES)})."]
            case "first sign":
                self.lines += ["secret ill.", f"initially {self.pick('ill', '-ill')}."]
            case "message":
                return self.pick(*["quote(shop, self, _)"] * 5, "quote(shop, self, 2)", "heads(coin, self)")
            case "value":
                self.lines += ["secret level(_).", "gauge(N) senses level(N: 1..3)."]
                self.lines.append(f"quote(shop, self, P) causes level(P){self.pick('', '', ' if P > 1')}.")
            case "sign":
                self.lines += ["secret ill.", "look senses ill.", "warn(shop, self) causes ill."]
                self.lines += ["usual(lab, self, U) causes base(U)."]
                conditions = ["P > 1", "P = 2", "base(U), P > U", *["P > $n"] * self.has_input]
                self.lines.append(f"quote(shop, self, P) {self.verb} ill if {self.pick(*conditions)}.")
        return "level(_)" if "value" in self.kind else "ill"

    def program(self, scope, depth=0):
        return "; ".join(
            self.part(scope, depth) for _ in range(self.pick(1, 2, 2, 3) if depth == 0 else self.pick(1, 1, 2))
        )

    def part(self, scope, depth):
        def inner(known=scope):
            return self.program(list(known), depth + 1)

        def branch():
            bound = list(scope)
            return f"if {self.test(bound)} then {inner(bound)}{f' else {inner()}' * self.chance(0.7)} end"

        def timed():
            bound = list(scope)
            other = self.pick("after(5)", "after(5)", "tails(shop, self)")
            return f"({self.quote(bound)}; {inner(bound)} | {other}; {inner()})"

        def loop():
            name, bound = f"go{next(self.numbers)}", []
            body = f"{self.source(bound)}; {self.part(bound, 2)}"
            self.lines.append(f"{name} is {body}; (heads(coin, self); {name} | tails(coin, self)).")
            return name

        self.steps_left -= 1
        if self.steps_left < 0 or depth > 2:
            return self.note(scope)
        return self.one_of(
            (3, lambda: self.note(scope)),
            (2, lambda: self.source(scope)),
            (4, branch),
            (1, lambda: f"({inner()} | {inner()})"),
            (1.5, lambda: f"(heads(coin, self); {inner()} | tails(coin, self); {inner()})"),
            (1.5, timed),
            (0.5, lambda: f"ask(self, shop); {timed()}"),
            (0.5 * (depth == 0), loop),
        )

    def note(self, scope):
        to = self.pick("spy", "spy", "friend")
        return f"note(self, {to}, {self.pick('a', 'a', 'b', *[name for name, _ in scope[-1:] if self.chance(0.4)])})"

    def quote(self, scope):
        bounds = ["1..2", "1..3", "1..3", "2..3", *[f"1..{name} + 1" for name, sort in scope[-1:] if sort == "number"]]
        kind = self.pick(*bounds, *["1..$n"] * self.has_input)
        return f"quote(shop, self, {self.variable(scope, 'number')}: {'fresh ' * self.chance(0.2)}{kind})"

    def source(self, scope):
        return self.one_of(
            (4, lambda: self.quote(scope)),
            (1, lambda: f"usual(lab, self, {self.variable(scope, 'number')}: 1..2)"),
            (0.3, lambda: "quote(shop, self, 2)"),
            (2 * (self.kind == "value"), lambda: f"gauge({self.variable(scope, 'number')})"),
            (3 * (self.kind == "sign"), lambda: self.pick("look", "look", "(warn(shop, self) | tails(shop, self))")),
        )

    def test(self, scope):
        def of_a_number():
            name = self.pick(*[name for name, sort in scope if sort == "number"])
            others = [other for other, sort in scope if sort == "number" and other != name]
            return f"{name} {self.pick('=', '>', '<=')} {self.pick('1', '2', *others)}"

        def of_the_level():
            name = self.variable(scope, "any")
            tests = ["> 1", "in 1..2", "= red", "!= none", "= box(_)", "= box(1)", "= []", '= "x"']
            return f"level({name}), {name} {self.pick(*tests[: 2 if self.kind == 'value' else None])}"

        return self.one_of(
            (4 * any(sort == "number" for _, sort in scope), of_a_number),
            (4 * ("value" in self.kind), of_the_level),
            (4 * ("sign" in self.kind), lambda: self.pick("ill", "ill", "-ill", "not ill")),
            (1 * self.has_input, lambda: "$n > 1"),
            (0.3, lambda: "done(heads(coin, self))"),
        )

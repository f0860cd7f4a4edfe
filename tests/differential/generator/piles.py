"""Specs with one loop that takes a value each round, keeps facts about it, and is asked about them afterwards."""

from tests.differential.generator.words import Words

TYPES = {"number": ["1..3", "1..3", "1..2", "int"], "colour": ["[red, blue, green]"], "text": ["text"]}
CONSTANTS = {"number": ["1", "2", "3"], "colour": ["red", "blue"], "text": ['"x"', '"y"']}


class Piles(Words):
    def __init__(self, seed):
        super().__init__(seed)
        self.kind = self.pick("number", "number", "number", "number", "colour", "text")
        self.values = self.pick(*TYPES[self.kind])
        self.flows, self.has_input, self.nested = self.chance(0.3), self.chance(0.4), self.chance(0.15)

    def spec(self, count):
        lines = ["agent me.", *[f"input x: {self.pick(*TYPES[self.kind][-2:])}."] * self.has_input]
        lines += [f"message {name}(From, To, What)." for name in ("bid", "pay")]
        lines += [f"message {name}(From, To)." for name in ("ok", "no")]
        lines += ["local keep(_), drop(_).", "friend(ann). friend(bob).", *self.laws(), *self.loop()]
        first = self.pick("", "", "", f"keep({self.constant()}); ", f"bid(bob, self, V: {self.values}); keep(V); ")
        last = self.pick("", "", "; ok(self, bob)", f"; if {self.test([])} then ok(self, bob) end")
        properties = dict.fromkeys(self.property() for _ in range(count))
        query = f"query main: do {first}go({self.constant()}){last}"
        return "\n".join([*lines, query, *(f"    {text}" for text in properties)]) + ".\n"

    def constant(self):
        return self.pick(*CONSTANTS[self.kind], *["$x"] * self.has_input)

    def laws(self):
        yield f"bid(_, self, V) causes {self.fact('got', 'V')}{self.pick('', '', '', ' if ' + self.compare('V'))}."
        yield f"keep(V) causes {self.fact('kept', 'V')}."
        yield f"pay(self, _, V) causes {self.fact('paid', 'V')}, p."
        lost = self.fact(self.pick("got", "kept", "paid"), "V")
        yield f"drop(V) {self.pick('causes', 'causes', 'may cause')} -{lost}."
        if self.chance(0.2):
            yield f"initially -{self.fact(self.pick('got', 'kept', 'paid'), '_')}."
        if self.chance(0.2):
            yield f"no(ann, self) causes p if {self.test([])}."
        yield " ".join(f"band({value}, {10 * n})." for n, value in enumerate(CONSTANTS[self.kind], 1))
        yield f"fine :- {self.exists('W', [])}."

    def fact(self, name, value):
        return f"{'B[ann] ' * (self.nested and name == 'paid')}{name}({value})"

    def loop(self):
        sender = self.pick("ann", "ann", "ann", "Who: [ann, bob]")
        self.hearers = ["ann", "bob", *["Who", "Who"] * (sender != "ann")]
        taking = f"bid({sender}, self, V: {'fresh ' * self.chance(0.2)}{self.values})"
        again = self.pick("go(V)", "go(V)", "go(Old)", f"if {self.compare('V', ['Old'])} then go(V) else go(Old) end")
        yield f"go(Old) is {taking}; {'; '.join(self.move(0) for _ in range(self.pick(1, 1, 2)))}; {again}."
        self.hearers = ["ann", "bob"]
        yield f"go(Old) is no(ann, self){self.pick('', '', '; pay(self, bob, Old)', '; keep(Old)', '; drop(Old)')}."

    def move(self, depth):
        value = self.pick("V", "V", "V", "Old", self.constant())
        return self.one_of(
            (3, lambda: f"pay(self, {self.pick(*self.hearers)}, {value})"),
            (3, lambda: f"keep({value})"),
            (1.5, lambda: f"drop({value})"),
            (0.7, lambda: f"ok(self, {self.pick(*self.hearers)})"),
            (1.5 * self.flows * (not depth), lambda: f"if band({value}, S) then keep(S); pay(self, bob, S) end"),
            (3 * (not depth), lambda: f"if {self.test(['V', 'Old'])} then {self.move(1)} else {self.other()} end"),
            (1.5 * (not depth), lambda: f"({self.move(1)} | {self.other()})"),
            (0.7 * (not depth), lambda: f"(ok(ann, self); {self.move(1)} | no(bob, self))"),
        )

    def other(self):
        return self.pick("skip", self.move(1))

    def look(self, value):
        return self.one_of(
            (6, lambda: self.fact(self.pick("got", "kept", "paid"), value)),
            (0.5, lambda: "-" + self.fact(self.pick("got", "kept", "paid"), value)),
            (1.5, lambda: f"done({self.pick('bid(ann, self', 'pay(self, ann', 'pay(self, _')}, {value}))"),
        )

    def found(self, variable):
        """A look-up that binds the variable to a value of the run."""
        while (look := self.look(variable)).startswith("-"):
            pass
        return look

    def compare(self, value, known=()):
        signs = ["=", "!=", *["<", "<=", ">", ">="] * (self.kind == "number")]
        return f"{value} {self.pick(*signs)} {self.pick(self.constant(), *known)}"

    def exists(self, variable, known):
        return f"({self.found(variable)}, {self.compare(variable, known)})"

    def test(self, known):
        value = self.pick(*known or [self.constant()])
        return self.one_of(
            (5 * bool(known), lambda: self.compare("V", ["Old"])),
            (3, lambda: f"{'not ' * self.chance(0.3)}{self.look(value)}"),
            (1.5, lambda: self.exists(f"W{next(self.numbers)}", [])),
            (0.7, lambda: "fine"),
            (0.5, lambda: "p"),
            (self.flows * bool(known), lambda: f"learns(bob, {value})"),
        )

    def instance(self):
        """A condition that some values may meet."""
        hearer = self.pick("ann", "bob")
        rest = self.one_of(
            (3, lambda: self.compare("A")),
            (3, lambda: f"not {self.look('A')}"),
            (1.5, lambda: self.look("A")),
            (2, lambda: f"{self.compare('A')}, not {self.look('A')}"),
            (1.5, lambda: f"{self.found('C')}, {self.compare('A', ['C', 'C', 'C'])}"),
            (1, lambda: f"not {self.exists('C', ['A', 'A'])}"),
            (1, lambda: f"{self.compare('A')}, {self.pick('p', 'not p', 'not fine')}"),
            (8 * self.flows, lambda: f"{'not ' * self.chance(0.3)}learns({hearer}, A)"),
            (3 * self.flows, lambda: f"{'not ' * self.chance(0.3)}came_from({hearer}, A)"),
        )
        return f"{self.found('A')}, {rest}"

    def property(self):
        return self.one_of(
            (5, lambda: f"never {self.instance()}"),
            (4, lambda: f"goal not ({self.instance()})"),
            (1, lambda: f"sometimes {self.instance()}"),
            (2, lambda: f"{self.pick('goal', 'never', 'always')} {self.test([])}"),
            (1.5 * self.has_input, lambda: f"hides $x from {self.pick('ann', 'bob', 'bob', '[ann, bob]')}"),
            (self.has_input, lambda: f"never learns({self.pick('ann', 'bob')}, $x)"),
            (0.3, lambda: "terminates"),
        )

"""Values, beliefs and conditions. A scope is a list of the bound variables, each with its sort."""

import itertools
import random

FEATURES = {
    "beliefs": 0.6,
    "nested": 0.25,
    "sensing": 0.3,
    "secrets": 0.3,
    "speech": 0.15,
    "expects": 0.25,
    "after": 0.25,
    "loops": 0.45,
    "calls": 0.35,
    "rules": 0.25,
    "done": 0.35,
    "inputs": 0.5,
    "values": 0.65,
    "facts": 0.5,
    "arithmetic": 0.35,
    "flows": 0.4,
    "endless types": 0.2,
}
CONSTANTS = {"number": ["0", "1", "2", "3"], "colour": ["red", "blue"], "bool": ["true", "false"], "text": ['"x"']}
FACTS = {"number": ["got", "paid"], "colour": ["tag"], "bool": ["flag"], "text": ["note"], "any": ["kept"]}
CARRIERS = {"number": "bid", "colour": "paint", "bool": "vote", "text": "mail", "any": "say"}
AGENTS = ["ann", "ann", "bob"]


class Words:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.on = {feature for feature, chance in FEATURES.items() if self.chance(chance)}
        self.numbers = itertools.count(1)
        self.sorts = self.pick(["number"], ["number"], ["number", "colour"], ["colour"], ["number", "bool"], ["bool"])
        if "endless types" in self.on:
            self.sorts = self.pick(["number"], ["number"], ["text"], ["any"], ["colour", "any"], ["number", "text"])
        self.inputs = []  # a scope
        self.events = []  # (name, sender, receiver, sort or None) of each message in a program
        self.actions = []

    def chance(self, chance):
        return self.random.random() < chance

    def pick(self, *options):
        return self.random.choice(options)

    def one_of(self, *options):
        """Each option is a weight, which may be False, and a function."""
        return self.random.choices([make for _, make in options], [weight for weight, _ in options])[0]()

    def weight(self, weight, *features):
        return weight * self.on.issuperset(features)

    def agent(self):
        return self.pick(*AGENTS)

    def sort(self, scope=()):
        return self.pick(*self.sorts, *[sort for _, sort in scope] * 2)

    def variable(self, scope, sort):
        scope.append((f"V{next(self.numbers)}", sort))
        return scope[-1][0]

    def type(self, sort, scope=()):
        if sort != "number":
            return self.pick("[red, blue]", "[red, blue]", "[blue, green]") if sort == "colour" else sort
        if "endless types" in self.on and self.chance(0.7):
            return "int"
        return self.pick("1..2", "1..2", "0..2", "1..3", "[1, 3]")

    def picked(self, scope, sort):
        """A value that the other side picks."""
        if sort == "any":
            return self.variable(scope, sort)
        return f"{self.variable(scope, sort)}: {'fresh ' * self.chance(0.2)}{self.type(sort)}"

    def known(self, scope, sort):
        return [name for name, its in [*scope, *scope[-1:], *self.inputs] if its == sort or sort == "any"]

    def value(self, scope, sort, depth=0):
        names = self.known(scope, sort)
        if sort == "number" and "arithmetic" in self.on and depth < 2 and self.chance(0.3 - depth * 0.2):
            left, right = self.value(scope, sort, 2), self.value(scope, sort, depth + 1)
            return self.pick(f"{left} + {right}", f"{left} + 1", f"{left} - {right}", f"2 * {left}")
        if names and self.chance(0.75):
            return self.pick(*names)
        return self.pick(*CONSTANTS.get(sort, CONSTANTS["colour"]))

    # Beliefs

    def fluent(self, scope):
        def fact():
            sort = self.sort(scope)
            return f"{self.pick(*FACTS[sort])}({self.value(scope, sort)})"

        return self.one_of(
            (3, lambda: self.pick("p", "p", "q", "r")),
            (self.weight(2, "facts"), fact),
            (self.weight(1, "secrets"), lambda: self.pick("card", "card", "pin(1)")),
        )

    def literal(self, scope):
        return "-" * self.chance(0.35) + self.fluent(scope)

    def belief(self, scope):
        belief = self.literal(scope)
        if not self.chance(0.6 if "nested" in self.on else 0.12):
            return belief
        depth, unsure = self.pick(1, 1, 2, 2, 3) if "nested" in self.on else 1, self.chance(0.25)
        for level in range(depth):
            operator = ("B" if level else "U") if unsure else self.pick("B", "B", "M", "-B", "-M")
            belief = f"{operator}[{self.pick(*AGENTS, 'self')}] {belief}"
        return belief

    # Conditions

    def condition(self, scope, depth=0):
        """What it binds for what follows is added to the scope."""

        def apart():
            return self.condition(list(scope), depth + 1)

        def implication():
            inner = list(scope)
            return f"({self.condition(inner, depth + 1)} implies {self.condition(inner, depth + 1)})"

        return self.one_of(
            (6 + 8 * depth, lambda: self.atom(scope)),
            (2, lambda: f"({self.condition(scope, depth + 1)}, {self.condition(scope, depth + 1)})"),
            (1, lambda: f"({apart()} or {apart()})"),
            (1.5, lambda: f"not ({apart()})"),
            (0.5, implication),
        )

    def atom(self, scope):
        return self.one_of(
            (1 + self.weight(3, "beliefs"), lambda: self.belief(scope)),
            (5 * bool(scope) + 2 * bool(self.inputs), lambda: self.comparison(scope)),
            (self.weight(2, "facts"), lambda: self.look_up(scope)),
            (self.weight(2, "rules"), lambda: self.defined(scope)),
            (self.weight(2, "done") * bool(self.events), lambda: self.done(scope)),
            (self.weight(0.5, "done") * bool(self.actions), lambda: f"done({self.pick(*self.actions)})"),
            (self.weight(0.3, "flows") * bool(scope or self.inputs), lambda: self.flow(scope)),
        )

    def comparison(self, scope):
        name, sort = self.pick(*scope, *scope[-1:] * 3, *self.inputs)
        other = self.value([entry for entry in scope if entry[0] != name], sort)
        if sort == "bool" and self.chance(0.7):
            return name
        if sort != "number":
            return f"{name} in [{other}, green]" if self.chance(0.15) else f"{name} {self.pick('=', '!=')} {other}"
        return self.one_of(
            (10, lambda: f"{name} {self.pick('=', '!=', '<', '<=', '>', '>=')} {other}"),
            (1, lambda: f"{name} in {self.pick('1..2', '[0, 2]', f'1..{other}')}"),
            (0.3, lambda: f"{self.variable(scope, sort)} in {self.pick(f'[{name}, 1]', f'1..{name}', '1..2')}"),
            (self.weight(1, "arithmetic"), lambda: f"{name} mod 2 = {self.pick(0, 1)}"),
            (self.weight(1, "arithmetic"), lambda: f"{self.variable(scope, sort)} = {name} + {other}"),
        )

    def look_up(self, scope):
        sort = self.sort()
        fact = "-" * self.chance(0.1) + self.pick(*FACTS[sort])
        if self.chance(0.3):
            return f"{fact}(_)"
        found = f"{fact}({self.variable(scope, sort)})"
        return f"({found}, {self.comparison(scope)})" if self.chance(0.6) else found

    def defined(self, scope):
        number = self.value(scope, "number")
        return self.one_of(
            (2, lambda: f"band({number}, {self.variable(scope, 'colour')})"),
            (1, lambda: f"{self.pick('', '-', 'B[ann] ')}small({number})"),
            (1, lambda: f"linked({number}, {self.pick(1, 2, 3)})"),
            (2, lambda: self.pick("fine", "fine", "-fine")),
        )

    def done(self, scope, binding=False):
        name, sender, receiver, sort = self.pick(*self.events)
        if sort is None:
            content = ""
        elif binding or self.chance(0.4):
            content = ", " + self.variable(scope, sort)
        else:
            content = ", " + self.pick("_", self.value(scope, sort))
        done = f"done({name}({sender}, {receiver}{content}))"
        if "nested" in self.on and self.chance(0.3):
            return f"{self.pick('B', 'M')}[{self.agent()}] {done}"
        return "-" + done if sort is None and self.chance(0.2) else done

    def flow(self, scope):
        name, _ = self.pick(*scope, *scope[-1:] * 2, *self.inputs)
        relation = "came_from" if name[0] != "$" and self.chance(0.4) else "learns"
        return self.about_someone(relation, name)

    def about_someone(self, relation, subject):
        who = f"Who{next(self.numbers)}"
        return self.one_of(
            (5, lambda: f"{relation}({self.pick('ann', 'bob')}, {subject})"),
            (1, lambda: f"{relation}(_, {subject})"),
            (1, lambda: f"({relation}({who}, {subject}), {who} != {self.agent()})"),
        )

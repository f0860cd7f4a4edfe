"""Random specs with lists, maps, joins and prefixes. Each has one input and one reply, so that a walk stays small."""

import random

HEAD = """agent me.
input u: %s.
message got(From, To, What).
message out(From, To, What).
walk([], _) is skip.
walk([X | Rest], Y) is if X = Y then out(self, bank, X); walk(Rest, Y) else walk(Rest, Y) end.
unused is out(self, bank, "x"); out(self, spy, ["y", "xy", null]).
"""
TYPES = {"numbers": "list of 0..1", "texts": "list of text", "map": "map of 0..1", "text": "text", "number": "0..1"}
CONSTANTS = {"text": ['"x"', '"y"', '"xy"'], "number": ["0", "1"]}
ITEMS = {"numbers": "number", "texts": "text"}


class Containers:
    """A `scope` lists the terms that have a value, each with its kind."""

    def __init__(self, seed):
        self.random, self.names = random.Random(seed), 0
        self.given, self.received = self.random.sample([*TYPES][:4] * 2 + ["number"], 2)

    def spec(self):
        scope = [("$u", self.given), ("R", self.received)]
        first = self.random.choice(["", "", "out(self, shop, $u); "])
        wait = f"got(shop, self, R: {self.random.choice(['', 'fresh '])}{TYPES[self.received]})"
        law = "got(_, self, L) causes seen(X) if X in L.\n" if self.received in ITEMS else "initially seen(0).\n"
        self.has_law = self.random.random() < 0.25
        body, properties = self.program(scope, 2), "".join(f"    {self.property(scope)}\n" for _ in range(3))
        return f"{HEAD % TYPES[self.given]}{law * self.has_law}query main: do {first}{wait}; {body}\n{properties}."

    def variable(self):
        self.names += 1
        return f"V{self.names}"

    def value(self, scope, kind):
        """Never `null`."""
        found = self.random.choice([term for term, its in scope if its == kind] * 3 + CONSTANTS[kind])
        if kind == "text" and self.random.random() < 0.25:
            return " ++ ".join(self.random.sample([found, self.value(scope, kind)], 2))
        return found

    def item(self, scope):
        """A term that may be `null`, and the kind of value that it can be compared with."""
        term, kind = self.random.choice(scope)
        if kind == "map":
            return f"{term}[{self.value(scope, 'text')}]", "number"
        return (f"{term}[{self.value(scope, 'number')}]", ITEMS[kind]) if kind in ITEMS else (term, kind)

    def test(self, scope):
        """A condition that binds nothing."""
        (item, kind), (term, its) = self.item(scope), self.random.choice(scope)
        sign = self.random.choice(["=", "!="])
        options = [f"{item} {sign} {self.value(scope, kind)}", f"{item} {sign} null"]
        options += [f"{item} starts_with {self.value(scope, 'text')}"] * 2 * (kind == "text")
        options += [f"seen({self.value(scope, ITEMS.get(self.received, 'number'))})"] * 3 * self.has_law
        if its in ITEMS:
            options += [f"{self.value(scope, ITEMS[its])} in {term}", f"{term} {sign} []", f"{term} = [_]"]
        if its not in CONSTANTS and self.random.random() < 0.4:
            options = [f"not ({self.search(scope)[0]})"]
        return self.random.choice(options + ["R = $u"] * (self.given == self.received))

    def search(self, scope):
        """A condition that binds a variable, and the scope after it."""
        term, kind = self.random.choice([pair for pair in scope if pair[1] not in CONSTANTS] or [("[1, 0]", "numbers")])
        new, other = self.variable(), self.variable()
        if kind == "map":
            text, found = f"{term}[{new}] = {other}", [(new, "text"), (other, "number")]
        elif term[0] != "[" and self.random.random() < 0.3:
            text, found = f"{term}[{new}] = {other}", [(new, "number"), (other, ITEMS[kind])]
        else:
            text, found = f"{new} in {term}", [(new, ITEMS[kind])]
        if self.random.random() < 0.2:
            extra = self.variable()
            text += f", ({extra} = 1, {self.test(found)} or {extra} = 0)"
            return text, [*scope, *found, *[(extra, "number")] * 4]
        return text + f", {self.test([*scope, *found, *found])}" * (self.random.random() < 0.6), scope + found * 2

    def send(self, scope):
        what = self.random.choice([self.item(scope)[0], self.random.choice(scope)[0], self.value(scope, "text"), "1"])
        return f"out(self, {self.random.choice(['bank', 'spy'])}, {what})"

    def program(self, scope, depth):
        kind = self.random.choice(["if", "if", "find", "find", "choice", "sequence", "for"]) if depth else None
        lists = [pair for pair in scope if pair[1] in ITEMS]
        if kind is None or (kind == "for" and not lists):
            return "skip" if self.random.random() < 0.2 else self.send(scope)
        if kind == "for":
            (term, its), new = self.random.choice(lists), self.variable()
            if self.random.random() < 0.3:
                return f"walk({term}, {self.item(scope)[0]}); {self.program(scope, depth - 1)}"
            return f"for {new} in {term} do {self.program([*scope, *[(new, ITEMS[its])] * 3], depth - 1)} end"
        test, inner = self.search(scope) if kind == "find" else (self.test(scope), scope)
        forms = {"choice": "(?{}; {} | {})", "sequence": "({1}; {2})"}
        branches = self.program(inner, depth - 1), self.program(scope, depth - 1)
        return forms.get(kind, "if {} then {} else {} end").format(test, *branches)

    def property(self, scope):
        who, kind = self.random.choice(["bank", "spy"]), self.random.choice(["never", "never", "sometimes", "goal"])
        constant = self.random.choice(["0", "1", "null", *CONSTANTS["text"]])
        return self.random.choice(
            [
                f"never learns({who}, $u)",
                f"hides $u from {who}",
                f"never done(got(_, _, R)), learns({who}, R)",
                f"{kind} done(out(self, {who}, {constant}))",
                f"{kind} done(got(_, _, R)), {self.test(scope)}, done(out(self, {who}, _))",
                f"{kind} done(got(_, _, R)), {self.test(scope)}, not done(out(self, {who}, {constant}))",
            ]
        )

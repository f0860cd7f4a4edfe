"""Whole specs: a program, laws for its events, and properties about what it mentions. One statement a line."""

import re

from tests.differential.generator.piles import Piles
from tests.differential.generator.programs import Programs
from tests.differential.generator.words import CARRIERS, FACTS

KEYWORDS = {"not", "or", "implies", "in", "mod", "self", "done", "learns", "came_from", "true", "false"}
KEYWORDS |= {"goal", "always", "never", "sometimes", "terminates", "hides", "from"}


def random_spec(seed, properties=5, filters=False):
    """Every third is about what a loop piles up, which the others seldom reach."""
    return Specs(seed).spec(properties, filters) if seed % 3 else Piles(seed).spec(properties)


def names_in(text):
    return set(re.findall(r"\b[a-z]\w*", text))


class Specs(Programs):
    def spec(self, count, filters):
        lines = ["agent me.", *self.declare_inputs()]
        program = self.program([])
        used = names_in(" ".join([program, *self.clauses, *self.actions, *(event[0] for event in self.events)]))
        used |= {"no", "bid"} if used & {"request", "propose"} else set()
        lines += [*self.first_state(), *self.laws(used), *self.clauses]
        lines += self.rules()
        given = f"given {self.belief([])} " if self.chance(0.15) else ""
        query = f"query main: {given}do {program}"
        known = names_in(" ".join([*lines, query])) | KEYWORDS
        properties = [text for _ in range(3 * count) if names_in(text := self.property()) <= known]
        lines += self.filters() if filters and self.chance(0.3) else []
        return "\n".join([*lines, query, *(f"    {text}" for text in list(dict.fromkeys(properties))[:count])]) + ".\n"

    def with_a_secret(self):
        """A spec whose one property hides a fluent or a message that it has."""
        text = self.spec(0, filters=True).removesuffix(".\n")
        received = [(name, sender, sort) for name, sender, _, sort in self.events if sender != "self"]
        messages = [f"{name}({sender}, self{', _' * bool(sort)})" for name, sender, sort in received]
        fluents = [
            each for each in ("p", "q", "card", "got(_)", "tag(_)", "pin(_)") if names_in(each) <= names_in(text)
        ]
        hidden = self.pick(*messages, *fluents, "card")
        declared = f"secret {hidden}.\n" * (hidden not in messages and f"secret {hidden}" not in text)
        return f"{declared}{text}\n    hides {hidden} from {self.agent()}.\n"

    def declare_inputs(self):
        for name in ["x", "y"][: self.weight(self.pick(1, 1, 2), "inputs")]:
            sort = self.pick(*(sort for sort in [*self.sorts, *self.sorts, "bool"] if sort != "any"))
            self.inputs.append((f"${name}", sort))
            yield f"input {name}: {self.type(sort)}."

    def first_state(self):
        if "secrets" in self.on:
            yield "secret card, pin(_)."
            yield f"initially card, pin({self.pick('1', '2', self.value([], 'number', 2))})."
        if "speech" in self.on:
            yield "use yes_no_query."
            yield self.pick(
                "authority(_, _).", "authority(ann, _).", "initially authority(ann, p), -authority(bob, p)."
            )
            yield f"initially U[{self.agent()}] {self.pick('p', 'q')}."
        stated = {"card", "pin", *["p", "q"] * self.weight(1, "speech")}
        for _ in range(self.pick(0, 1, 2, 3)):
            belief = self.belief([])
            if self.chance(self.weight(0.15, "facts")):
                belief = f"{self.pick('-', 'U[ann] ')}{self.pick(*FACTS[self.sort()])}(_)"
            fluents = names_in(belief) - {"ann", "bob", "self"}
            condition = f" if {self.comparison([])}" if self.inputs and self.chance(0.2) else ""
            if not fluents & stated:  # two statements about one fluent would too often contradict each other
                stated |= fluents
                yield f"initially {belief}{condition}."

    def laws(self, used):
        for name in sorted(used & {"ping", "ok", "no", "request"}):
            yield f"message {name}(From, To)."
        for name in sorted(used & {*CARRIERS.values(), "ask"}):
            yield f"message {name}(From, To, What){' names What' * (name == 'ask')}."
        if "request" in used:
            yield "request(self, To) expects bid(To, self, N: 1..2) | no(To, self)."
        if "propose" in used:
            yield "message propose(From, To, What)."
            yield "propose(self, To, N) expects bid(To, self, N) | no(To, self)."
        yield from self.sensors(used)
        if "after" in used and self.chance(0.3):
            yield self.effect("after(_)", [])
        for name, sender, receiver, sort in dict.fromkeys(self.events):
            scope = []
            content = f", {self.variable(scope, sort)}" if sort else ""
            parties = [party if party == "self" or self.chance(0.6) else "_" for party in (sender, receiver)]
            head = f"{name}({', '.join(parties)}{content})"
            if self.chance(0.75 if sort and "facts" in self.on else 0.35):
                yield self.effect(head, list(scope))
            if sender == "self" and self.chance(0.08):
                yield f"{name}(self, _{content}) possible if {self.condition(scope)}."
        for name in sorted(used & {"work", "rest", *(f"keep_{sort}" for sort in FACTS)}):
            scope = []
            head = f"{name}({self.variable(scope, name[5:])})" if "_" in name else name
            yield f"local {name}{'(_)' * bool(scope)}."
            yield from (self.effect(head, list(scope)) for _ in range(self.pick(1, 1, 2)))
            if self.chance(0.15):
                yield f"{head} possible if {self.condition(scope)}."

    def filters(self):
        for name, sender, receiver, sort in dict.fromkeys(self.events):
            if self.chance(0.4):
                scope = []
                head = f"{name}({sender}, {receiver}{f', {self.variable(scope, sort)}' if sort else ''})"
                yield f"{'tell' if sender == 'self' else 'told'} {head} if {self.condition(scope, 1)}."

    def sensors(self, used):
        if "look" in used:
            yield f"look senses {self.pick('p', 'q')}."
        if "peek" in used:
            yield f"peek senses {self.pick('p | q | r', 'q | -r', 'tag(red) | tag(blue)', 'got(N: 1..2) | r')}."
        if "check" in used:
            yield "local check(_)."
            yield "check(N) senses got(N)."
        if "measure" in used:
            yield "local measure(_, _)."
            kind = "fresh " * self.chance(0.3) + self.type("number")
            yield f"measure(_, N) senses {self.pick('got', 'size')}(N: {kind})."

    def effect(self, head, scope):
        held = list(scope)
        condition = f" if {self.condition(scope, 1)}" if self.chance(0.35) else ""
        if condition and self.chance(0.3):
            condition += f", {self.atom(scope)}"
        belief = self.belief(scope)
        if held and self.chance(0.8 if "facts" in self.on else 0.2):
            name, sort = held[0]
            prefix = self.pick(*[""] * 8, "-", "-", f"B[{self.agent()}] ")
            belief = f"{prefix}{self.pick(*FACTS[sort])}({name})"
        return f"{head} {'may cause' if self.chance(0.2) else 'causes'} {belief}{condition}."

    def rules(self):
        if "rules" not in self.on:
            return []
        self.on.remove("rules")
        fine = [f"fine :- {self.condition([])}." for _ in range(self.pick(1, 2))]
        self.on.add("rules")
        return [
            "band(1, red).",
            self.pick("band(2, blue).", "band(N, blue) :- N in 1..3.", "band(N, green) :- N > 1."),
            "small(N) :- N < 2.",
            f"edge(1, 2). edge(2, {self.pick(1, 3)}).",
            "linked(A, B) :- edge(A, B).",
            self.pick("linked(A, C) :- edge(A, B), linked(B, C).", "linked(A, C) :- linked(A, B), edge(B, C)."),
            *fine,
        ]

    def property(self):
        observers = self.pick("ann", "ann", "bob", "[ann, bob]")
        return self.one_of(
            (8, lambda: f"{self.pick('goal', 'goal', 'always', 'never', 'never', 'sometimes')} {self.condition([])}"),
            (self.weight(4, "facts"), lambda: f"{self.pick('never', 'never', 'goal')} {self.relation()}"),
            (2 * bool(self.events), lambda: f"{self.pick('goal', 'never', 'sometimes')} {self.done([])}"),
            (0.3 + self.weight(2, "loops"), lambda: "terminates"),
            (3 * bool(self.inputs), lambda: f"hides {self.pick(*self.inputs)[0]} from {observers}"),
            (1.5 * bool(self.inputs), lambda: f"hides $x from {observers} except {self.comparison([])}"),
            (
                self.weight(4, "secrets") + self.weight(6, "flows") + bool(self.inputs),
                lambda: f"{self.pick(*['never'] * 5, 'goal', 'sometimes')} {self.leak()}",
            ),
        )

    def relation(self):
        scope, sort = [], self.sort()
        first = f"{self.pick(*FACTS[sort])}({self.variable(scope, sort)})"
        return f"{first}{self.pick(', ', ', ', ', not ', ' implies ')}{self.atom(scope)}"

    def leak(self):
        def of_a_value():
            scope, sort = [], self.sort()
            found = self.done(scope, binding=True) if self.events and self.chance(0.7) else None
            found = found if scope else f"{self.pick(*FACTS[sort])}({self.variable(scope, sort)})"
            return f"{found}, {self.about_someone(self.pick('learns', 'came_from'), scope[0][0])}"

        secret = self.pick("card", "card", "-card", "pin(_)", "pin(1)")
        return self.one_of(
            (0.1, lambda: self.about_someone("learns", self.pick("p", "q"))),
            (self.weight(4, "secrets"), lambda: self.about_someone("learns", secret)),
            (3 * bool(self.inputs), lambda: self.about_someone("learns", self.pick(*self.inputs)[0])),
            (self.weight(5, "flows"), of_a_value),
        )

"""Programs, and the procedures that they call."""

from tests.differential.generator.words import CARRIERS, Words


class Programs(Words):
    def __init__(self, seed):
        super().__init__(seed)
        self.clauses = []
        self.steps_left = self.pick(3, 5, 7, 9, 12)
        self.loops_left = self.pick(1, 1, 2)

    def program(self, scope, depth=0):
        """What it binds for what follows is added to the scope."""
        length = self.pick(2, 3, 3, 4) if depth == 0 else self.pick(1, 1, 2)
        return "; ".join(self.part(scope, depth) for _ in range(length))

    def part(self, scope, depth):
        def inner(known=scope):
            return self.program(list(known), depth + 1)

        def branch():
            bound = list(scope)
            return f"if {self.condition(bound)} then {inner(bound)}{f' else {inner()}' * self.chance(0.6)} end"

        def guarded():
            bound = list(scope)
            return f"(?({self.condition(bound)}); {inner(bound)} | {self.pick('skip', inner())})"

        def shared_prefix():
            bound = list(scope)
            prefix = self.step(bound)
            return f"({prefix}; {inner(bound)} | {prefix}; {inner(bound)})"

        if self.steps_left <= 0 or depth > 2:
            return self.step(scope) if self.steps_left > -3 else "skip"
        return self.one_of(
            (9, lambda: self.step(scope)),
            (2, lambda: f"({inner()} | {self.pick('skip', inner(), inner())})"),
            (2.5, branch),
            (1, guarded),
            (0.4, lambda: f"?({self.condition(scope)})"),
            (1, shared_prefix),
            (2, lambda: self.replies(scope, depth)),
            (self.weight(2, "expects"), lambda: self.exchange(scope, depth)),
            (self.weight(4, "loops") * (self.loops_left > 0), lambda: self.loop(scope, depth)),
            (self.weight(2, "calls"), lambda: self.call(scope, depth)),
            (self.weight(1, "secrets"), lambda: f"?pin({self.variable(scope, 'number')})"),
            (self.weight(2, "speech"), lambda: self.speech(scope)),
        )

    # Events

    def step(self, scope):
        self.steps_left -= 1
        return self.one_of(
            (3 + 2 * bool(scope), lambda: self.send(scope)),
            (3, lambda: self.receive(scope)),
            (1 + self.weight(2, "beliefs"), lambda: self.action(scope)),
            (self.weight(2.5, "sensing"), lambda: self.sense(scope)),
        )

    def message(self, name, sender, receiver, sort=None, content=None):
        self.events.append((name, sender, receiver, sort))
        return f"{name}({sender}, {receiver}{f', {content}' if content else ''})"

    def send(self, scope):
        to, sort = self.agent(), self.sort([*scope, *self.inputs])
        secret = self.pick("card", "-card", "box(card)", "pin(1)", "B[bob] card", "p")
        return self.one_of(
            (2, lambda: self.message(self.pick("ping", "ok"), "self", to)),
            (
                1 + 5 * bool(scope or self.inputs),
                lambda: self.message(CARRIERS[sort], "self", to, sort, self.value(scope, sort)),
            ),
            (0.5, lambda: self.message("say", "self", to, "any", f"box({self.value(scope, sort)})")),
            (self.weight(3, "secrets"), lambda: self.message(self.pick("say", "ask"), "self", to, "any", secret)),
            (0.3, lambda: self.message("ask", "self", to, "any", self.value(scope, sort))),
        )

    def receive(self, scope):
        sender, sort = self.agent(), self.sort()

        def from_anyone():
            self.events.append(("ok", "ann", "self", None))
            who = f"Who{next(self.numbers)}"
            kind = "" if self.chance(self.weight(0.5, "endless types")) else ": [ann, bob]"
            answer = self.message(CARRIERS[sort], "self", "ann", sort, self.value(scope, sort)).replace("ann", who)
            return f"ok({who}{kind}, self); {answer}"

        return self.one_of(
            (2, lambda: self.message(self.pick("ok", "no"), sender, "self")),
            (
                self.weight(6, "values"),
                lambda: self.message(CARRIERS[sort], sender, "self", sort, self.picked(scope, sort)),
            ),
            (
                self.weight(0.6, "values"),
                lambda: self.message("say", sender, "self", "any", f"box({self.picked(scope, sort)})"),
            ),
            (0.7, lambda: self.message(CARRIERS[sort], sender, "self", sort, self.value(scope, sort))),
            (0.4, from_anyone),
        )

    def action(self, scope):
        if self.chance(self.weight(0.5, "facts")):
            sort = self.sort(scope)
            self.actions.append(f"keep_{sort}(_)")
            return f"keep_{sort}({self.value(scope, sort)})"
        self.actions.append(self.pick("work", "work", "rest"))
        return self.actions[-1]

    def sense(self, scope):
        given = self.value(scope, self.sort(scope))
        return self.one_of(
            (2, lambda: "look"),
            (1, lambda: "peek"),
            (self.weight(1, "facts"), lambda: f"check({self.value(scope, 'number')})"),
            (self.weight(3, "values"), lambda: f"measure({given}, {self.variable(scope, 'number')})"),
        )

    def speech(self, scope):
        self.steps_left -= 2
        other, fluent = self.agent(), self.fluent(scope)
        return self.pick(
            f"(yes_no_query_q({other}, {fluent}) | ?(not U[self] {fluent}))",
            f"yes_no_query_i({other}, {fluent})",
            f"get_info({other}, {self.belief(scope)})",
            f"get_info({other}, Told{next(self.numbers)}: {self.pick('[p, q]', '[p, -p]')})",
            f"(inform(self, {other}, {self.literal(scope)}) | skip)",
        )

    def replies(self, scope, depth, arms=None):
        arms = arms or [(self.receive(bound), bound) for bound in (list(scope), list(scope))]
        if self.chance(self.weight(0.7, "after")):
            waits = ["2", "30", "30", *self.known(scope, "number")[:1]]
            arms += [(f"after({self.pick(*waits)})", list(scope)) for _ in range(self.pick(1, 1, 2))]
        self.steps_left -= 1
        ways = [f"{arm}; {self.program(bound, depth + 1)}" if self.chance(0.6) else arm for arm, bound in arms]
        return f"({' | '.join(ways)})"

    def exchange(self, scope, depth):
        """A request, and most often all the replies that it expects."""
        other, bound = self.agent(), list(scope)
        price = f"{self.variable(bound, 'number')}: {self.pick('1..2', '1..2', '1..2', 'fresh 1..2', '2..3')}"
        request = self.message("request", "self", other)
        if self.chance(0.3):
            price, bound = self.value(scope, "number"), list(scope)
            request = self.message("propose", "self", other, "number", price)
            price = price if self.chance(0.8) else self.value(scope, "number")
        arms = [(self.message("bid", other, "self", "number", price), bound)]
        arms += [(self.message("no", other, "self"), list(scope))] * self.chance(0.85)
        between = f"{self.step(scope)}; " if self.chance(0.2) else ""
        return f"{request}; {between}{self.replies(scope, depth, arms)}"

    # Loops and calls

    def procedure(self, scope):
        """A new name, and the arguments that hand on the last few variables."""
        return f"go{next(self.numbers)}", [name for name, _ in scope[-2:]], scope[-2:]

    def call(self, scope, depth):
        name, names, inner = self.procedure(scope)
        if self.chance(0.4):
            result = []
            sort = self.sort()
            body = self.message(CARRIERS[sort], self.agent(), "self", sort, self.picked(result, sort))
            self.clauses.append(f"{term(name, result[0][0])} is {body}.")
            return term(name, self.variable(scope, sort))
        for _ in range(self.pick(1, 2)):
            self.clauses.append(f"{term(name, *names)} is {self.program(list(inner), depth + 1)}.")
        if inner and self.chance(0.4):
            head = term(name, *names[:-1], self.value([], inner[-1][1], 2))
            self.clauses.append(f"{head} is {self.program(inner[:-1], depth + 1)}.")
        if self.chance(0.1):
            self.clauses.append(f"{term(name, *names)} is {term(name, *names)}.")
        return term(name, *names)

    def loop(self, scope, depth):
        self.loops_left -= 1
        bound = list(scope)

        def counted():
            sort = self.sort()
            members = f"[{self.value(scope, sort)}, {self.value(scope, sort)}]"
            if sort == "number" and self.chance(0.6):
                members = f"1..{self.pick('2', self.value(scope, sort))}"
            return f"for {self.variable(bound, sort)} in {members} do {self.program(bound, depth + 1)} end"

        def conditional():
            test = self.pick("not p", "not q", "U[self] p") if self.chance(0.5) else self.condition(bound)
            return f"while {test} do {self.step(bound)}; {self.part(bound, depth + 1)} end"

        return self.one_of((1, counted), (1.5, conditional), (5, lambda: self.recursion(scope, depth)))

    def recursion(self, scope, depth):
        name, names, inner = self.procedure(scope)
        shape = self.pick("retry", "retry", "free", "decided", "countdown", "total", "last")
        sort = self.sort() if shape == "last" else "number"
        extra = [self.variable(inner, sort)] if shape in ("countdown", "total", "last") else []
        head, bound = term(name, *names, *extra), list(inner)
        if shape in ("total", "last"):
            body = self.message(CARRIERS[sort], self.agent(), "self", sort, self.picked(bound, sort))
            new = bound[-1][0] if shape == "last" else f"{extra[0]} + {bound[-1][0]}"
            test = f"{new} <= {self.value(inner[:-1], 'number')}" if shape == "total" else self.condition(list(bound))
            on = f"{self.program(list(bound), depth + 1)}; {term(name, *names, new)}"
            body += (
                f"; if {test} then {on} else {self.pick('skip', head)} end" if self.chance(0.7) else f"; ({on} | skip)"
            )
        else:
            body = f"{self.step(bound)}; {self.part(bound, depth + 1)}" if self.chance(0.6) else self.step(bound)
        stop = self.pick(self.message("no", "ann", "self"), *["after(30)"] * self.weight(1, "after"))
        match shape:
            case "retry":
                bodies = [f"{body}; ({self.message('ok', 'ann', 'self')}; {head} | {stop})"]
            case "free":
                bodies = self.random.sample([f"{body}; {head}", self.pick("skip", self.step(list(inner)))], 2)
            case "decided":
                bodies = [f"{body}; if {self.condition(bound)} then {head} end"]
            case "countdown":
                again = term(name, *names, f"{extra[0]} - 1") + self.pick("", "", "", "; rest")
                bodies = [f"?({extra[0]} > 0); {body}; {again}", f"?({extra[0]} <= 0)"]
            case _:
                bodies = [body, stop][: self.pick(1, 2, 2)]
        self.clauses += [f"{head} is {body}." for body in bodies]
        first = {"countdown": self.pick("2", self.value(scope, sort)), "total": "0", "last": self.value(scope, sort)}
        return term(name, *names, *([first[shape]] if extra else []))


def term(name, *arguments):
    return f"{name}({', '.join(arguments)})" if arguments else name

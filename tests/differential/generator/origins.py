"""A table of small specs in which one value arrives, is worked on, and goes to a spy.

A row is the value's type with an operation on it, a general operation that follows, how the value arrives, and
where a second role stands. A test in the spec lets only one real value pass, or an origin that is lost for `null`
would go unseen behind one that is kept for other values. A text that begins with `!` stands for data that is tracked.
"""

import json
import random
import re
from typing import NamedTuple


class Kind(NamedTuple):
    values: list
    parts: list  # the ways to ask about the value `X` or a part of it
    operations: list  # a condition that binds W by V, or a program with NEXT for what follows


TEXT = [
    'W = "p" ++ V',
    "W = $table[V]",
    "W = $table[V].a",
    'R = {"!1": 1, j: 2}, W = R[V]',
    'R = {"!1": {a: 1}, j: {a: 2}}, W = R[V].a',
    'R = {"!1": [1], j: [2]}, W in R[V]',
    "row(V, W)",
    "row(V, {a: W})",
    'pair(V, W) in [pair("!1", 1), pair(null, 2)]',
    '{k: V, a: W} in [{k: "!1", a: 1}, {a: 2}]',
    "{a: W} = $table[V]",
    "W = count {row(V, _)}",
    'W = sum {N : pair(V, N) in [pair("!1", 1)]}',
    "$table[K] = {a: W}, K = V",
    "L in $rows, L.a = V, W = L",
    "{a: V, b: W} in $rows",
]
NUMBER = [
    "W = V + 1",
    "W = V * 0",
    "W = V - V",
    "W = V mod 2",
    "R = [5, 6], W = R[V]",
    "R = [5, 5], W = R[V]",
    "R = [{a: 5}, {b: 6}], W = R[V]",
    "R = [{a: 5}, {b: 6}], W = R[V].a",
    "W = $rows[V]",
    "W = $rows[V].b",
    'R = [$s, "c"], W = R[V]',
    "W in 0..V",
    "for W in V..1 do NEXT end",
    "W = sum {V : row(_, _)}",
    "W = count {N in 0..1, N < V}",
]
RECORD = ["W = V.a", "W = V.b", 'W = V["b"]', "{a: W} = V", "{b: W} = V", "W = {c: V.b}", "W = [V.b]", "row(V.b, W)"]
RECORD += ["row(V, W)", "W = $table[V.b]", "W = V.b, W = null", 'V.b != null, W = "p" ++ V.b', "field(V, W)"]
LIST = ["W in V", "W = V[0]", "W = V[1]", "[W | _] = V", "[_ | W] = V", "[_, W] = V", "[_ | R] = V, W in R"]
LIST += ["for W in V do NEXT end", "W = count {_ in V}", "V[W] != null", "V[_] = W", "W = [c | V]", "first(V, W)"]
LIST += ["spread(V); ?held(W); NEXT", "spread(V); ?held(V[0]); ?W = V[0]; NEXT", "among(V, W)", "walk(V, W); NEXT"]
LIST += ["W = V[$n]", "[_ | R] = V, W = R[0]", "R = [c | V], W = R[1]", "[F | R] = V, W = [F | R]"]
MAP = ['W = V["k"]', "W = V.k", "{k: W} = V", "V[W] != null", "V[_] = W", "W = count {V[_] != null}", "W = V[$s]"]
MAP += ["W = V.z", 'W = V[K], K = "k"']
ITEMS = ["L in V, W = L.b", "{b: W} in V", "W = V[0].b", "[{b: W} | _] = V", "W = count {L in V, L.b != null}"]
ITEMS += ["for L in V do ?W = L.a; NEXT end", "W = V[$n].a", "L in V, row(L.a, W)", "{a: $s, b: W} in V"]
ENTRIES = ["W = V.k.b", "{k: {b: W}} = V", "W = V[$s].a", "V[W].b != null", "V[_] = {a: W}"]
FULL, BARE = {"a": "!1", "b": "!2"}, {"a": "!3"}
FIELDS, IN_LIST = ["X", "X.a", "X.b"], ["X", "X[0]", "X[1]"]
PLAIN = {
    "text": Kind(["!1", "k"], ["X"], TEXT),
    '["!1", "k"]': Kind(["!1", "k"], ["X"], TEXT),
    "0..2": Kind([0, 1, 2], ["X"], NUMBER),
    "rec": Kind([FULL, BARE, BARE | {"z": "!4"}], FIELDS, RECORD),
    "{a?: text, b?: text}": Kind([{}, {"b": "!1"}, {"z": "!4"}], FIELDS, RECORD),
    "{r?: rec}": Kind([{}, {"r": FULL}], ["X", "X.r", "X.r.b"], ["W = V.r", "W = V.r.b", "{r: {b: W}} = V"]),
    "list of text": Kind([[], ["!1"], ["!1", "!2"]], IN_LIST, LIST),
    "list of maybe": Kind([[None], [None, "!1"]], IN_LIST, LIST),
    "list of 0..2": Kind(
        [[], [1, 2]], IN_LIST, ["W = sum {N : N in V}", "R = [5, 6], W = R[V[0]]", "N in V, W = N + 1"]
    ),
    "list of rec": Kind([[], [BARE], [FULL, BARE]], ["X", "X[0]", "X[0].a", "X[0].b"], LIST + ITEMS),
    "list of {b?: text}": Kind([[{}], [{"z": "!4"}], [{}, {"b": "!1"}]], [*IN_LIST, "X[1].b"], LIST + ITEMS[:5]),
    "list of list of text": Kind([[[]], [["!1"], []]], ["X", "X[0]", "X[0][0]"], [*LIST, "L in V, W in L"]),
    "{l?: list of rec}": Kind([{}, {"l": []}, {"l": [FULL]}], ["X", "X.l", "X.l[0].b"], ["W in V.l", "W = V.l[0].b"]),
    "map of text": Kind([{}, {"k": "!1"}, {"!1": "!2"}], ["X", "X.k"], MAP),
    "map of rec": Kind([{}, {"k": FULL}, {"!4": BARE}], ["X", "X.k", "X.k.b"], MAP + ENTRIES),
    "map of list of text": Kind([{"k": []}, {"k": ["!1"]}], ["X", "X.k", "X.k[0]"], [*MAP, "W in V.k"]),
    "any": Kind(["!1", None, {}, FULL, [], ["!1"]], ["X"], ["W = V.b", "{a: W} = V", "[W | _] = V", "W = V[0]"]),
}
NULLABLE = " or null"
KINDS = PLAIN | {
    name + NULLABLE: kind._replace(values=[*kind.values, None]) for name, kind in PLAIN.items() if name != "any"
}
TWINS = [  # `$twin` equals the value, and has another origin
    "put(V); put($twin); ?held(W); NEXT",
    "put($twin); put(V); ?held(W); NEXT",
    "put(V); drop($twin); put($twin); ?held(W); NEXT",
    "put(V); put($twin); idle; ?held(W); NEXT",
    "put($twin); idle; put(V); ?held(W); NEXT",
    "put($twin); put(V); ?done(put(W)); NEXT",
    "drop(V); drop($twin); ?-held(W); NEXT",
    "file(1, V); file(1, $twin); ?filed(1, W); NEXT",
    "file(1, $twin); file(1, V); ?filed(1, W); NEXT",
    "file(V, 1); file($twin, 2); ?filed(W, _); NEXT",
    "file(V, 1); ?filed($twin, W); NEXT",
    "put($twin); put(V); ?kept(W); NEXT",
    "put($twin); put(V); ?W = count {kept(_)}; NEXT",
    "pick(clerk, self, W: [$twin, V]); NEXT",
    "(put(V) | put($twin)); ?held(W); NEXT",
    "(pick(clerk, self, V) | pick(clerk, self, $twin)); ?done(pick(_, _, W)); NEXT",
    "W in [$twin, V]",
    "pair(W, W) = pair($twin, V)",
    "W = $twin or W = V",
    "R = [$twin, V], W = R[$n]",
    "R = [{k: $twin}, {k: V}], W = R[$n].k",
    "pair($twin, W) in [pair(V, 1)]",
    "either($twin, V, W)",
]
GENERAL = [
    "W = V",
    "W = {k: V}",
    "W = [V]",
    "box(W) = box(V)",
    "{k: W} = {k: V}",
    "R = {k: V}, W = R.k",
    "W in [V]",
    "R = [V], W = R[0]",
    "R = [V], W = R[$n]",
    "R = {k: V}, W = R[$s]",
    "same(V, W)",
    "V != null, W = V",
    "put(V); ?held(W); NEXT",
    "put(V); ?done(put(W)); NEXT",
    "put({k: V}); ?held({k: W}); NEXT",
    "file(V, 1); ?filed(V, W); NEXT",
    "file(1, V); ?filed(1, W); NEXT",
    "copy(V, W); NEXT",
    "for W in [V] do NEXT end",
    "probe(V); ?seen(W); NEXT",
    "ask(self, clerk, V); answer(clerk, self, W: 0..0); NEXT",
    "pick(clerk, self, W: [V]); NEXT",
    "pick(clerk, self, V); ?done(pick(_, _, W)); NEXT",
    "idle; ?W = V; NEXT",
    "put(V); idle; ?held(W); NEXT",
    "file(1, V); idle; ?filed(1, W); NEXT",
    "put(V); idle; ?done(put(W)); NEXT",
    "gather([V], W); NEXT",
    "delay(c, c, V, W); NEXT",
]
COMMON = """type rec = {a: text, b?: text}. type maybe = text or null.
message out(From, To, X). message v(From, To, X). message hint(From, To, X). message pick(From, To, X).
message ask(From, To, X). message answer(From, To, X). message tick(From, To). message go(From, To)."""
LAWS = """local put(_), drop(_), spread(_), file(_, _), probe(_).
put(X) causes held(X). file(K, X) causes filed(K, X). one filed(K, _). probe(_) senses seen(_: 0..0).
row("!1", 1). row("!2", {a: 2}). row(null, 3). row({a: "!3"}, 4).
drop(X) causes -held(X). spread(L) causes held(X) if X in L. kept(X) :- held(X). among(L, X) :- X in L.
either(X, _, X). either(_, X, X).
walk([X | _], X) is tick(clock, self). walk([_ | L], X) is go(clock, self); walk(L, X).
same(X, X). field({b: X}, X). first([X | _], X). copy(X, X) is skip.
idle is tick(clock, self); idle | go(clock, self).
gather(L, W) is tick(clock, self); gather([c | L], W) | go(clock, self); ?W = L.
delay(A, C, D, W) is tick(clock, self); delay(C, D, c, W) | go(clock, self); ?W = A."""
OTHER_INPUTS = {
    "twin": ("kind", [None]),
    "s": ("text", ["k", "j"]),
    "n": ("0..1", [0, 1]),
    "table": ("map of rec", [{"!1": {"a": "t"}, "!2": {"a": "u"}}, {}]),
    "rows": ("list of rec", [[{"a": "!1", "b": "r"}, {"a": "k"}], []]),
}
GIVEN = "done(give(_, _, X)), "
ARRIVALS = {  # the declarations, the steps that bind V0, and what binds X in a property
    "input": ("input x: TYPE.", "?V0 = $x", "X = $x, "),
    "pick": ("message give(From, To, X).", "hint(self, bank, $s); give(bank, self, V0: TYPE)", GIVEN),
    "fresh": ("message give(From, To, X).", "hint(self, bank, $s); give(bank, self, V0: fresh TYPE)", GIVEN),
    "typed message": ("message give(From, To, X: TYPE).", "hint(self, bank, $s); give(bank, self, V0)", GIVEN),
    "sensed": ("local look(_). look(_) senses got(_: TYPE).", "look($s); ?got(V0)", "B[a] got(X), "),
    "secret": (
        "message give(From, To, X). secret pin(_). give(_, _, X) causes pin(X).",
        "give(bank, self, _: TYPE); ?pin(V0)",
        GIVEN,
    ),
}
ALONE = "alone", "again and again"
ROUTES = "before", "before, typed", "between", "after", "and back", "and back, fresh"  # where a second role stands


class Row(NamedTuple):
    kind: str
    operation: str
    general: str
    arrival: str
    route: str
    value: object
    others: dict  # a value for each of `OTHER_INPUTS`

    def conditions(self):
        """Those on origins that the properties can be made of."""
        binder = ARRIVALS[self.arrival][2].removeprefix("B[a] " * (self.route in ALONE))
        found = [f"{binder}learns(spy, {part})" for part in KINDS[self.kind].parts]
        found += [f"learns(spy, ${name})" for name in self._used()]
        found += ["learns(spy, pin(_))"] * (self.arrival == "secret")
        senders = ["bank"] * (binder == GIVEN) + ["a"] * (self.route in ROUTES) + ["b"] * ("back" in self.route)
        found += ["done(v(_, b, X)), learns(spy, X)"] * (self.route in ROUTES)
        return found + [f"done(out(_, _, X)), came_from({sender}, X)" for sender in senders]

    def inputs(self):
        return {name: self.others[name] for name in self._used()} | {"x": self.value}

    def text(self, properties):
        declared, arrives, _ = [part.replace("TYPE", "kind") for part in ARRIVALS[self.arrival]]
        inputs = " ".join(f"input {name}: {OTHER_INPUTS[name][0]}." for name in self._used())
        plain = self.kind.removesuffix(NULLABLE)
        head = f"{COMMON} type plain = {plain}. type kind = plain{NULLABLE * (plain != self.kind)}. {inputs}"
        tests = _is("V0", self.value, plain)
        tests += [
            test
            for x in self._used()
            for test in _is(f"${x}", self.others[x], OTHER_INPUTS[x][0].replace("kind", plain))
        ]
        first = f"agent a. {declared} {LAWS}\nmain is {arrives}; ?{', '.join(tests)};"
        steps, claims = [_step(self.operation, 0), _step(self.general, 1), "out(self, spy, V2)"], " ".join(properties)
        if self.route in ALONE:
            again = "; main" * (self.route != "alone")
            return f"{head}\n{first} {_nested(steps)}{again}.\nquery q: do main {claims}."
        n = {"between": 1, "after": 2}.get(self.route, 0)
        taken = f"v(a, self, V{n}{': kind' * self.route.endswith('typed')})"
        ours, theirs = [*steps[:n], f"v(self, b, V{n})"], steps[n:]
        if "back" in self.route:
            ours = [f"v(self, b, V0); v(b, self, Z{': fresh any' * ('fresh' in self.route)}); out(self, spy, Z)"]
            theirs[-1] = "v(self, a, V2)"
        return (
            f"system s{': ' * bool(claims)}{claims}.\n{head}\n{first} {_nested(ours)}. query q: do main.\n"
            f"agent b. {LAWS}\nquery q: do {taken}; {_nested(theirs)} | rest."
        )

    def _used(self):
        return [
            name for name in OTHER_INPUTS if f"${name}" in self.operation + self.general + ARRIVALS[self.arrival][1]
        ]


def _is(term, value, kind):
    """Tests that the value passes, and hardly any other."""
    item = kind.partition(" of ")[2]
    if isinstance(value, list):
        parts = [test for n, each in enumerate(value) for test in _is(f"{term}[{n}]", each, item)]
        return [f"{term} = [{', '.join('_' * len(value))}]", *parts]
    if not isinstance(value, dict):
        return [f"{term} = {json.dumps(value)}"]
    if kind.startswith("map"):
        parts = [test for key, each in value.items() for test in _is(f'{term}["{key}"]', each, item)]
        return [f"{term} != null", *(parts or [f"not {term}[_] != null"])]
    names = re.findall(r"(\w)\??:", kind) or "ab"
    return [f"{term} = {{}}", *[test for name in names for test in _is(f"{term}.{name}", value.get(name), "")]]


def _step(operation, n):
    program = operation if "NEXT" in operation else f"if {operation} then NEXT end"
    names = {"V": f"V{n}", "W": f"V{n + 1}", "R": f"R{n}"}
    return re.sub(r"\b[VWR]\b", lambda found: names[found[0]], program)


def _nested(steps):
    return steps[0].replace("NEXT", _nested(steps[1:])) if steps[1:] else steps[0]


def row(seed):
    pick = random.Random(seed).choice
    kind = pick(list(KINDS))
    operation = pick(pick([KINDS[kind].operations] * 4 + [TWINS] * 3 + [["W = V"]]))
    general, arrival = pick(GENERAL + ["W = V"] * 12), pick([*ARRIVALS, "input", "pick"])
    route, value = pick([*ROUTES, *ALONE, *ALONE, "alone"]), pick(KINDS[kind].values)
    others = {name: pick(values) for name, (_, values) in OTHER_INPUTS.items()} | {"twin": value}
    return Row(kind, operation, general, arrival, route, value, others)

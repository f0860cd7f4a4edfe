"""Random specs with records, each also spelt with a separate argument for each field, which the reference can walk."""

import random

TYPES = """type item = {a: 0..1, b?: 0..1, c?: {d: [x, y]}}.
input u: {p: 0..1, q?: [x]}.
message item(From, To, Item%s).
item(shop, self, {a: 1}) causes seen.
"""
FLAT = """input u_p: 0..1. input u_q: [null, x]. input u_more: [null, x].
message item(From, To, A, B, D, More).
item(shop, self, 1, _, _, _) causes seen.
"""
COMMON = "agent me.\nmessage out(From, To, What).\nunused is out(self, bank, x); out(self, spy, null).\n"
FIELDS = {"a": ("A", "0..1"), "b": ("B", "[null, 0, 1]"), "c.d": ("D", "[null, x, y]"), "": ("More", "[null, x]")}
INPUTS = {"$u.p": "$u_p", "$u.q": "$u_q"}


class Records:
    """Each method gives a pair: the text with records, and the text without."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.fresh = [field for field in ("a", "b", "c.d") if self.random.random() < 0.4]
        self.declares = self.random.random() < 0.5
        self.copies = 0

    def specs(self):
        first = self.send(None, "shop")
        body = self.program(2)
        properties = [self.property() for _ in range(4)]
        picks = ", ".join(f"{var}: {'fresh ' * (f in self.fresh)}{kind}" for f, (var, kind) in FIELDS.items())
        trust = "".join(f"item(shop, self, R) gives fresh R.{field}.\n" for field in self.fresh)
        heads = TYPES % (": item" * self.declares) + trust, FLAT
        waits = f"item(shop, self, R{'' if self.declares else ': item'})", f"item(shop, self, {picks})"
        return [
            f"{COMMON}{heads[n]}query main: do {first[n]}; {waits[n]}; {body[n]}\n"
            + "".join(f"    {prop[n]}\n" for prop in properties)
            + "."
            for n in (0, 1)
        ]

    def value(self, received=True):
        options = [*INPUTS.items(), ("1", "1")]
        options += [(f"R.{field}", var) for field, (var, _) in FIELDS.items() if field] * 2 if received else []
        return self.random.choice(options)

    def send(self, received=True, to=None):
        """A `null` has no origins, so the flat spec sends a constant in its place."""
        to = to or self.random.choice(["bank", "spy"])
        whole = [("$u", ["$u_p", "$u_q", "$u_more"])] + [("R", [var for var, _ in FIELDS.values()])] * bool(received)
        one, other = self.value(received)
        written, parts = self.random.choice(whole) if self.random.random() < 0.3 else (one, [other])
        copies = [f"V{self.copies + n}" for n in range(len(parts))]
        self.copies += len(parts)
        tests = [f"?({p} = null, {v} = null or {p} != null, {v} = {p})" for p, v in zip(parts, copies, strict=True)]
        sent = copies[0] if len(parts) == 1 else f"all({', '.join(copies)})"
        return f"out(self, {to}, {written})", f"{'; '.join(tests)}; out(self, {to}, {sent})"

    def test(self):
        (one, other), sign = self.value(), self.random.choice(["=", "!="])
        constant = self.random.choice(["null", "0", "1", "x"])
        return self.random.choice(
            [
                (f"{one} {sign} {constant}", f"{other} {sign} {constant}"),
                (f"R.b {sign} $u.p", f"B {sign} $u_p"),
                ("R = {b: _}", "B != null"),
                ("R = {c: {d: x}, a: 0}", "D = x, A = 0"),
                ("R != {b: null}", "B != null"),
                ("R.b != null, R.a + R.b > 1", "B != null, A + B > 1"),
                ("seen", "seen"),
            ]
        )

    def program(self, depth):
        kind = self.random.choice(["if", "if", "choice", "sequence"]) if depth else None
        if kind is None:
            return ("skip", "skip") if self.random.random() < 0.25 else self.send()
        test, left, right = self.test(), self.program(depth - 1), self.program(depth - 1)
        form = {"if": "if {} then {} else {} end", "choice": "(?{}; {} | {})", "sequence": "({1}; {2})"}[kind]
        return [form.format(test[n], left[n], right[n]) for n in (0, 1)]

    def property(self):
        who, (path, name) = self.random.choice(["bank", "spy"]), self.random.choice([*INPUTS.items()])
        field, (var, _) = self.random.choice([*FIELDS.items()][:3])
        came = "done(item(_, _, R))", "done(item(_, _, A, B, D, _))"
        constant, kind = self.random.choice(["null", "0", "x"]), self.random.choice(["never", "sometimes", "goal"])
        return self.random.choice(
            [
                (f"never learns({who}, {path})", f"never learns({who}, {name})"),
                (f"hides {path} from {who}", f"hides {name} from {who}"),
                (f"never {came[0]}, learns({who}, R.{field})", f"never {came[1]}, learns({who}, {var})"),
                (f"{kind} done(out(self, {who}, {constant}))",) * 2,
                tuple(
                    f"{kind} {c}, {v} = 1, done(out(_, {who}, _))"
                    for c, v in zip(came, (f"R.{field}", var), strict=True)
                ),
            ]
        )

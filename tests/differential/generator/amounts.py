"""Specs that compute with decimals and times. Most types list their values, so that a walk can confirm `holds`."""

import random

DECIMALS = ["0", "0.05", "0.1", "0.3", "1", "2.0", "2.5", "-0.5"]
TIMES = ["2025-01-01T00:00:00Z", "2025-01-01T00:00:00.5Z", "2025-01-01T02:00+01:00", "2025-01-02T00:00Z"]
DURATIONS = ["0.5 seconds", "1 minute", "1 hour", "1 day"]


class Amounts:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *items):
        return self.random.choice(items)

    def listed(self, values):
        return f"[{', '.join(self.random.sample(values, self.pick(2, 3)))}]"

    def decimal_type(self):
        return self.pick(*[self.listed(DECIMALS)] * 5, "decimal", "decimal in 0..2.5", "0..2")

    def time_type(self):
        return self.pick(*[self.listed(TIMES)] * 4, "time")

    def number(self, numbers, times, depth=1):
        leaf = self.pick(*numbers, *numbers, self.pick(*DECIMALS))
        if not depth:
            return leaf
        inner = self.number(numbers, times, depth - 1)
        return self.pick(
            leaf,
            f"({inner} {self.pick('+', '-')} {leaf})",
            f"({inner} * {self.pick('0.5', '1.1', '3', 'N')})",
            f"({inner} {self.pick('div', 'mod')} {self.pick('2', '0.1', '-2', 'N')})",
            f"({self.pick(*times)} - {self.pick(*times, *TIMES)})",
        )

    def test(self, numbers, times):
        sign = self.pick("<", "<=", ">", ">=", "=", "!=")
        moved = f"{self.pick(*times, *TIMES)} {self.pick('+', '-')} {self.pick(*DURATIONS)}"
        return self.pick(
            *[f"{self.number(numbers, times, self.pick(1, 1, 2))} {sign} {self.number(numbers, times, 0)}"] * 4,
            f"{self.pick(*numbers)} in 0..2",
            f"{self.pick(*times)} {sign} {self.pick(moved, moved, *times)}",
            f'{self.pick(*times)} {self.pick("<", ">=")} "2025-01-01T01:00"',
        )

    def spec(self):
        numbers, times = ["P", "$limit"], ["At", "$due"]
        steps = [f"offer(ann, self, P: {self.decimal_type()}, N: 1..2, At: {self.time_type()})"]
        if self.random.random() < 0.3:
            steps += ["now(Then)", *self.pick([], ["after(1 hour)"], ["after(P)"]), "now(Now)"]
            times += ["Then", "Now"]
        if self.random.random() < 0.4:
            branches = [f"tip(ann, self, Q: {self.decimal_type()})", f"?Q = {self.number(numbers, times)}"]
            steps.append(f"(?{(test := self.test(numbers, times))}; {branches[0]} | ?not {test}; {branches[1]})")
            numbers.append("Q")
        pay = f"pay(self, ann, {self.number(numbers, times)}, N, {self.pick(*times)})"
        tested = f"if {self.test(numbers, times)} then {pay} else quit(self, ann) end"
        steps.append(self.pick(tested, f"({pay} | quit(self, ann))", f"({pay} | {tested})"))
        paid = [f"done(pay(self, _, X, N, T)), {self.test(['X', 'X', '$limit'], ['T', '$due'])}" for _ in range(3)]
        if "Now" in times:
            steps.append(self.pick("after(P)", "now(_)", "skip"))
            paid[0] = f"done(pay(self, _, X, N, T)), now(U), {self.test(['X'], ['T', 'U'])}"
        lines = [
            f"agent me. input limit: {self.decimal_type()}. input due: {self.time_type()}.",
            "message offer(From, To, Price, Count, At). message tip(From, To, Price).",
            "message pay(From, To, Price, Count, At). message quit(From, To).",
            f"query main: do {'; '.join(steps)}",
            *[f"    {kind} {test}" for kind, test in zip(("never", "never", "sometimes"), paid, strict=True)],
        ]
        return "\n".join(lines) + ".\n"

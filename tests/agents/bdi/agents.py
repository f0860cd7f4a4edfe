"""Agents made from a few lines of spec, on a clock that the test turns."""

import planner
from planner.analysis.verify import verify
from planner.language import load_text


class Clocked(planner.Agent):
    def __init__(self, text, name="<spec>", **options):
        self.time = 0
        super().__init__(load_text(f"agent me. {text}", name), clock=lambda: self.time, **options)

    def hears(self, *messages):
        """What it does once all of these have come."""
        for message in messages:
            self.receive(message)
        return self.run()

    def sees(self, *events):
        for event in events:
            self.perceive(event)
        return self.run()

    def at(self, time):
        self.time = time
        return self.run()

    @property
    def dropped(self):
        return [line.removeprefix("% dropped ") for line in self.log if line.startswith("% dropped ")]

    def said(self, words):
        return sum(line.startswith("% me ") and words in line for line in self.log)


def verdicts(text):
    theory = load_text(f"agent me. {text}")
    return {verdict.text: verdict.verdict for verdict in verify(theory, theory.query()).properties}

from planner.analysis.explain.explain import explain
from planner.language import load_text
from planner.rendering.terminal.explanations import explanation_lines, explanation_record

TALK = "agent me. message ask(From, To). message yes(From, To). message no(From, To). message bid(From, To, N).\n"


def _explained(text, timeout):
    theory = load_text(text)
    return explain(theory, theory.query(), timeout)


def answer(text, timeout=120):
    return explanation_record(_explained(text, timeout))


def printed(text, timeout=120):
    return "\n".join(explanation_lines(_explained(text, timeout)))

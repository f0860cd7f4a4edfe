"""What the report says of its own terms, shapes and controls."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from xml.etree.ElementTree import Element

from planner.rendering.html.markup import inline_svg, prose, tag
from planner.rendering.pictures.dot import diagram_dot
from planner.rendering.pictures.graphviz_runner import NoGraphviz, run_graphviz
from planner.rendering.pictures.plan_graph import Box, Diagram, Tone, captioned

_TERMS = {
    "holds": "It is proved for every run that the spec allows, under the assumptions that this page lists.",
    "fails": "The run shown breaks it. Its values are the solver's examples. A `sometimes` fails if no run shows it.",
    "unknown": "It is neither proved nor refuted, so do not rely on it. The reason stands beside it.",
    "query": "A program, and the properties that it should have.",
    "run": "One conversation, step by step. In its diagram time goes down, each party has a dashed line, an arrow is a "
    "message, and red marks what is wrong. A dotted box is a test, call, jump or law, and yellow is where to look "
    "first.",
    "protocol": "All that the program allows: every choice of the agent, and every reply of its peers.",
    "plan": "One way to make the agent's choices, whatever its peers reply. A property can fail over the protocol and "
    "hold with the plan. It is then safe only if the agent follows that plan.",
    "policy": "The rules by which a guard lets a model's tool calls through. Verdicts cover any calls in any order.",
    "system": "Several roles that run together and talk over channels. Its verdicts cover every order of their steps.",
    "belief": "What the agent takes to be true at a step. `-p` says that `p` is false, `B[a] p` that `a` believes `p`, "
    "`M[a] p` that `a` thinks it possible, and `U[a] p` that `a` is unsure.",
    "at most N times": "The box stands for every round of a retry or a loop, and no run takes it more often than that.",
    "not confirmed": "Of a dotted arrow: the solver found no real run that takes it, and no proof that there is none. "
    "Every other arrow lies on a run.",
    "success so far": "Of a workflow's step: the response meets the criteria that it settles alone, and the test that "
    "follows decides the rest.",
    "`fresh`": "Of a received value: it is assumed to reveal nothing of what its sender was told.",
    "`$name`": "An input, whose value is given when a run starts.",
    "`finishes`": "No run comes to a dead end, where it can neither go on nor end. Every query has this property.",
    "`terminates`": "No run goes on for ever.",
    "`goal`": "The condition is true wherever a run can end.",
    "`always`, `never`": "The condition is true at every point of every run, or at none.",
    "`sometimes`": "The condition is true at some point of some run.",
    "`before`": "The condition is true just before each such event.",
    "`learns(a, x)`": "`a` is sent `x`, or a value that may be made from it.",
    "`hides x from a`": "What `a` can see is the same for all values of `x`, so not even a decision gives it away.",
}
_SHAPES: list[tuple[str, Tone, str, str]] = [
    (
        "send",
        "",
        "send",
        "A message that the agent sends, with the method and path of an HTTP request. "
        "Its replies are on the arrows that leave it. In the picture of a system, a role.",
    ),
    ("receive", "", "from", "The one message that can come."),
    ("wait", "", "wait", "A wait, with a reply on each arrow. A dashed arrow is a timeout or a faulty channel."),
    ("sense", "", "sense", "A look at the world, with an outcome on each arrow."),
    ("action", "", "do", "An action that is not a message."),
    ("branch", "", "?", "A decision, with its conditions on the arrows."),
    ("branch", "", "or", "A choice that the program leaves to the agent."),
    ("let", "", "let", "A value that the plan keeps for later."),
    ("end", "", "end", "An end of the run."),
    ("done", "", "done", "The end of a workflow that has completed."),
    ("failed", "", "fails", "A failed end: a workflow stops at a step, or a run misses a `goal`."),
    ("short", "", "ends", "An end at which none of the query's `sometimes` conditions is true."),
    (
        "folded",
        "",
        "--from",
        "A part that this page does not hold. `dylog render --from` draws it. "
        'If it says "not followed", dylog cannot tell what happens from there on.',
    ),
    ("send", "planned", "bold", "In a protocol, the way that the plan takes."),
    ("send", "unused", "grey", "A safe way that the plan does not take."),
    ("send", "unsafe", "red", "Once a run has come this way, no plan can keep every property."),
    ("fault", "unsafe", "fault", "A dead end, or a property that the step before it breaks in some run."),
]
_CONTROLS = {
    "Pan": "Drag or scroll a graph, or use the arrow keys on its frame.",
    "Zoom": "Use the buttons, Ctrl and the wheel, or the keys `+`, `-` and `0`.",
    "Search": "Enter goes to the next match and Shift+Enter to the one before, even in a folded part.",
    "Step": "Tab leads into a graph or an outline. The arrow keys go from step to step, and Enter shows the beliefs.",
    "Show every step": "This button draws each round of a loop, each wait and each kept value as a box of its own.",
    "Fold": "A double click or the space bar folds what follows a box. A click opens a box that is marked with `+`.",
}


def legend() -> Iterator[Element]:
    yield tag("h3", "Terms")
    yield _definitions(_TERMS)
    with suppress(NoGraphviz):
        yield tag("div", tag("h3", "Shapes"), tag("dl.shapes", list(_shapes())))
    yield tag("div.on-screen", tag("h3", "Mouse and keyboard"), _definitions(_CONTROLS))


def _definitions(meanings: Mapping[str, str]) -> Element:
    return tag("dl", [[tag("dt", prose(term)), tag("dd", prose(meaning))] for term, meaning in meanings.items()])


def _shapes() -> Iterator[Element]:
    """Drawn as the graphs are, so that the two cannot drift apart."""
    boxes = [Box(kind, captioned("", label), tone) for kind, tone, label, _ in _SHAPES]
    source = diagram_dot(Diagram("", boxes))
    drawn = {group.get("data-name"): group for group in inline_svg(run_graphviz(source, "svg")).iter("g")}
    for number, (*_, meaning) in enumerate(_SHAPES):
        shape = drawn[f"b{number}"]
        label = next(shape.iter("text"))
        frame = f"{float(label.attrib['x']) - 25} {float(label.attrib['y']) - 26} 80 46"
        yield tag("dt", tag("svg", shape, viewBox=frame, width="96", height="55", aria_hidden="true"))
        yield tag("dd", prose(meaning))

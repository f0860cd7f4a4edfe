"""Defects that are no fault of form: steps that cannot be reached or left, and secrets written into the file."""

import re

from planner.importers import graph as g
from planner.importers.control import Control
from planner.importers.documents import Node
from planner.importers.expressions import state
from planner.importers.findings import Findings
from planner.language.wording import code

_CARD = re.compile(r"(?<![\w.-])[2-6](?:[ -]?[0-9]){12,18}(?![\w-]|\.[0-9])")
_TOKEN = re.compile(
    r"\b(?:eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|[sr]k_(?:live|test)_\w{10,}|AKIA[0-9A-Z]{16}|gh[pousr]_\w{30,}"
    r"|xox[abp]-[\w-]{10,})|(?<=\bBearer )[\w.~+/=-]{12,}|(?<=\bBasic )[\w+/]{11,}=*$"
    r"|(?<=PRIVATE KEY-----)\s*[\w+/]{20,}"
)
_SECRET = r"(?:password|passwd|passphrase|secret|api[-_]?key|(?:access|auth|refresh)[-_]?token|authorization)"
_SECRET_NAME = re.compile(rf".*{_SECRET}", re.IGNORECASE)
_SECRET_INSIDE = re.compile(rf'{_SECRET}(?:"\s*:\s*"|=)([^"&{{}}$\s]+)(?=["&]|$)', re.IGNORECASE)


def check_control(control: Control, findings: Findings) -> list[str]:
    """Gives the defects that must stop a run."""
    blocks = g.postorder(control.start)
    reached = {id(block.step.value) for block in blocks if block.step}
    for name, step in control.workflow.steps.items():
        if id(step.value) not in reached:
            findings.warn("control-flow", f"no run reaches the step {code(name)}", step["stepId"].span)
        if not step["workflowId"] and not step["successCriteria"].value:
            problem = f"the step {code(name)} has no `successCriteria`, so even a 500 counts as a success"
            findings.warn("control-flow", problem, step["stepId"].span, "add `condition: $statusCode < 300`")
    problems = []
    for block in _traps(blocks):
        problem = f"the step {code(block.name)} leads back to itself with no way out, unless a call fails"
        findings.warn("control-flow", problem, block.span, "give the `goto` criteria, or use `retry` with `retryLimit`")
        problems.append(f"line {block.span.line}: {problem}")
    return problems


def check_order(control: Control, findings: Findings) -> list[str]:
    """Gives the reads that come too early. The specification lets a runner move such a step, so anything may follow."""
    written, problems = g.written(g.postorder(control.start)[::-1]), []
    ever = frozenset().union(*written.values())
    for instance in control.instances:
        own = {state(instance.workflow, name): name for name in instance.steps}
        workflows = [other for other in instance.workflow.document.workflows.values() if other is not instance.workflow]
        foreign = {
            state(other, part): other.id for other in workflows for part in ("$inputs", "$outputs", *other.steps)
        }
        for step in [step for step in instance.steps.values() if step.entry.block in written]:
            before = written[step.entry.block] | written.get(step.attempt.block, frozenset())
            early = {own[cell] for cell in step.reads - before if cell in own} - {step.name}
            for name in sorted(early | {foreign[cell] for cell in step.reads - ever if cell in foreign}):
                problem = f"this step reads from {code(name)}, which cannot have run before it"
                findings.warn("control-flow", problem, step.span, "no verdict on this workflow can be `holds`")
                problems.append(f"line {step.span.line}: {problem}")
    return problems


def _traps(blocks: list[g.Block]) -> list[g.Block]:
    """One step of each loop from which the workflow can neither complete nor end on purpose."""
    targets = {block: g.targets(block) for block in blocks}
    free = {block for block in blocks if any(map(_is_way_out, g.statements(block.body)))}
    count = -1
    while count < len(free):
        count = len(free)
        for block in blocks:
            if not free.isdisjoint(targets[block]):
                free.add(block)
    found: list[g.Block] = []
    told: set[g.Block] = set()
    for block in reversed(blocks):
        if block.step and block not in free and block not in told:
            ahead = g.postorder(block)
            if any(block in targets[other] for other in ahead):
                found.append(block)
                told.update(ahead)
    return found


def _is_way_out(statement: g.Statement) -> bool:
    return isinstance(statement, g.Finish) or (isinstance(statement, g.Stop) and statement.meant)


def check_literals(root: Node, findings: Findings) -> None:
    found = [(kind, node.find(text)) for key, node in _literals(root) for kind, text in _secrets(key, node)]
    if found:
        findings.hide(root.span.source, [span for _, span in found])
    for kind, span in found:
        problem = f"this literal looks like {kind}, and no input tracks it"
        findings.warn("literal-secret", problem, span, "make it an input")


def _literals(root: Node) -> list[tuple[str, Node]]:
    """Each scalar that may be sent, with the name that it goes by."""
    steps = [step for workflow in root["workflows"] for step in workflow["steps"]]
    actions = [action for step in steps for action in (*step["onSuccess"], *step["onFailure"])]
    named = [p for owner in (*root["workflows"], *steps, *actions) for p in owner["parameters"]]
    named += [parameter for _, parameter in root["components"]["parameters"].items()]
    named += [replacement for step in steps for replacement in step["requestBody"]["replacements"]]
    found = [pair for item in named for pair in item["value"].walk(item["name"].text or item["target"].text)]
    return found + [pair for step in steps for pair in step["requestBody"]["payload"].walk()]


def _secrets(key: str, node: Node) -> list[tuple[str, str]]:
    text = node.text if type(node.value) in (str, int) else ""
    if cards := [match[0] for match in _CARD.finditer(text) if _passes_luhn(match[0])]:
        return [("a card number", card) for card in cards]
    if text and "$" not in text and _SECRET_NAME.fullmatch(key):
        return [("a credential", text)]
    return [("a credential", found) for found in dict.fromkeys([*_TOKEN.findall(text), *_SECRET_INSIDE.findall(text)])]


def _passes_luhn(text: str) -> bool:
    digits = [int(digit) for digit in reversed(text) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0

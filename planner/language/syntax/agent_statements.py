"""Builds the statements of a BDI agent from parse trees: filters, reactions, inference rules and desires."""

from planner.language.patterns import conjuncts
from planner.language.syntax.expressions import TreeReader
from planner.language.syntax.parser import Node, subtrees, word
from planner.model.ast import theory as n
from planner.model.diagnostics import Span


class AgentRulesBuilder:
    """The method for each kind of statement has the name that the grammar gives it."""

    def __init__(self) -> None:
        self.told: list[n.Rule] = []
        self.tell: list[n.Rule] = []
        self.reactions: list[n.Reaction] = []
        self.expiries: list[n.Expiry] = []
        self.abducibles: list[n.Abducible] = []
        self.inferences: list[n.Inference] = []
        self.desires: list[n.Desire] = []
        self.acquaintances: list[n.PeerSpec] = []
        self.boldness: int | None = 1
        self._reconsiders: Span | None = None

    def life(self) -> n.AgentRules | None:
        parts = self.reactions, self.expiries, self.abducibles, self.inferences, self.desires, self.acquaintances
        return n.AgentRules(*parts, self.boldness) if any(parts) or self._reconsiders else None

    def _filter(self, read: TreeReader, tree: Node, heads: Node, proviso: Node, label: Node | None = None) -> None:
        rules, name = self.told if word(tree) == "told" else self.tell, read.label(label) if label else None
        rules += [n.Rule(read.call(head), read.condition(proviso), read.span(tree), name) for head in subtrees(heads)]

    def _reaction(self, read: TreeReader, tree: Node, trigger: Node, *rest: Node) -> None:
        named = _by_name(rest)
        external = word(tree) == "on"
        guard = named.get("proviso") if external else trigger
        reaction = n.Reaction(
            event=read.call(trigger) if external else None,
            condition=read.condition(guard) if guard else None,
            program=read.program(named["response"]),
            until=read.condition(named["until"]) if "until" in named else None,
            priority=_integer(read, named["priority"], "a priority", None) if "priority" in named else 0,
            every=_integer(read, named["every"], "a number of seconds", 1) if "every" in named else None,
            once="once" in [str(child) for child in tree.children],
            span=read.span(tree),
        )
        self.reactions.append(reaction)

    def _forget(self, read: TreeReader, tree: Node, event: Node, seconds: Node) -> None:
        self.expiries.append(
            n.Expiry(read.call(event), _integer(read, seconds, "a number of seconds", 1), read.span(tree))
        )

    def _abducible(self, read: TreeReader, tree: Node, *calls: Node) -> None:
        self.abducibles += [n.Abducible(read.call(call), read.span(call)) for call in calls]

    def _backward(self, read: TreeReader, tree: Node, head: Node, body: Node) -> None:
        parts = tuple(conjuncts(read.condition(body)))
        self.inferences.append(n.Inference(read.call(head), parts, tree.data == "forward", read.span(tree)))

    def _forward(self, read: TreeReader, tree: Node, body: Node, head: Node) -> None:
        self._backward(read, tree, head, body)

    def _desire(self, read: TreeReader, tree: Node, call: Node, *rest: Node) -> None:
        named = {name: read.condition(part) for name, part in _by_name(rest).items()}
        step = n.Step(read.call(call), read.span(call))
        self.desires.append(n.Desire(step, named.get("proviso"), named.get("aim"), read.span(tree)))

    def _reconsider(self, read: TreeReader, tree: Node, every: Node | None = None) -> None:
        if self._reconsiders:
            raise read.error(tree, f"the spec says at {self._reconsiders.place} already how often to reconsider")
        self._reconsiders = read.span(tree)
        self.boldness = _integer(read, subtrees(every)[0], "a number of steps", 1) if every else None

    def _model(self, read: TreeReader, tree: Node) -> None:
        query = word(tree, 3) if len(tree.children) > 3 else None
        self.acquaintances.append(n.PeerSpec(read.text(tree.children[1]), query, read.span(tree)))  # type: ignore[arg-type]


def _by_name(parts: tuple[Node, ...]) -> dict[str, Node]:
    """The optional parts of a statement, each without the keyword that introduces it."""
    return {str(part.data): subtrees(part)[0] for part in parts}


def _integer(read: TreeReader, tree: Node, what: str, minimum: int | None) -> int:
    value = read.term(tree)
    if not isinstance(value, int) or not (-(10**12) if minimum is None else minimum) <= value <= 10**12:
        lower = f" from {minimum}" if minimum else ""
        raise read.error(tree, f"{what} is a whole number{lower} of up to 12 digits")
    return value

"""A file with a `system` statement: which of its statements belong to which role, and what it says of the whole.

Each `agent` statement opens the part of one or more roles, up to the next. What stands before the first belongs to
every role. So one role is an ordinary spec, which the loader reads by leaving out the parts of the others.
"""

from collections.abc import Iterator, Sequence

from planner.language import limits
from planner.language.messages import code, either, shown, suggest
from planner.language.patterns import may_match
from planner.language.syntax.expressions import TreeReader, Vocabulary
from planner.language.syntax.parser import Node, subtrees, word
from planner.language.syntax.statements import duplicate_error, read_property
from planner.model.ast.channels import FLAGS, RELIABLE, ChannelKind, ChannelRule
from planner.model.ast.theory import System
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show

NO_AGENT = Struct("self")
OF_THE_WHOLE = ("system", "channel")
_KINDS = (*FLAGS, "bounded(N)")


class IsSystem(DylogError):
    """A whole system stands where one spec is wanted. A command that takes a system catches this."""

    def __init__(self, source: Source, roles: Sequence[str]) -> None:
        self.source, self.roles = source, roles
        hint = f"name one of its roles, as in `{source.name}:{roles[0]}`; it has {', '.join(roles)}"
        super().__init__(Diagnostic(f"{code(source.name)} is a system of several roles", hint=hint))


def agent_named(read: TreeReader, call: Node) -> Struct:
    agent = read.call(call)
    if agent.flags or agent is NO_AGENT:
        raise read.error(call, f"{shown(agent)} cannot be an agent's name", "try `agent me.`")
    return agent


def _calls(trees: Sequence[Node]) -> list[Node]:
    parts = [part for tree in trees for part in subtrees(tree) if part.data != "property"]
    return [call for part in parts for call in part.find_data("call")]


def _plain_name(tree: Node) -> str | None:
    return word(tree) if tree.data == "call" and len(tree.children) == 1 else None


def _agents_in(trees: Sequence[Node], common: Sequence[Node]) -> Iterator[Struct]:
    """The plain names that stand opposite `self` in a step, as `spy` does in `tip(self, spy)`.

    If some receiver is no plain name, any term in these statements may come to stand there.
    """
    ends = [list(map(_plain_name, subtrees(call)[:2])) for call in _calls([*trees, *common])]
    if [NO_AGENT.name, None] in ends:
        yield from [
            Struct(word(call), tuple([t.Var("_", n) for n in range(len(subtrees(call)))])) for call in _calls(trees)
        ]
    yield from [
        Struct(name) for pair in ends if NO_AGENT.name in pair for name in pair if name and name != NO_AGENT.name
    ]


class SystemFile:
    """The statements of a system, read for the role that its source names."""

    def __init__(self, source: Source, statements: Sequence[Node], vocabulary: Vocabulary) -> None:
        self._read = read = TreeReader(source, NO_AGENT, vocabulary, of_system=True)
        self._whole = [tree for tree in statements if tree.data in OF_THE_WHOLE]
        self._common: list[Node] = []
        self._parts: dict[Struct, list[Node]] = {}
        filling = [self._common]
        for tree in [tree for tree in statements if tree.data not in OF_THE_WHOLE]:
            if tree.data == "agent":
                filling = [self._new_part(call) for call in subtrees(tree) if call.data == "call"]
            for part in filling:
                part.append(tree)
        self._heading, *more = [tree for tree in self._whole if tree.data == "system"]
        if more:
            raise duplicate_error("a file has one `system`", read.span(more[0]), read.span(self._heading))
        if not 2 <= len(self._parts) <= limits.ROLES:
            problem = f"a system has from 2 to {limits.ROLES} roles, and this has {len(self._parts)}"
            raise read.error(self._heading.children[0], problem, "begin the part of each with `agent NAME.`")
        self.agent = self._chosen(source)

    def _new_part(self, call: Node) -> list[Node]:
        agent = agent_named(self._read, call)
        if agent in self._parts:
            first = self._read.span(self._parts[agent][0])
            raise duplicate_error(f"the system has two roles called {shown(agent)}", self._read.span(call), first)
        return self._parts.setdefault(agent, [])

    def _chosen(self, source: Source) -> Struct:
        roles = {show(agent): agent for agent in self._parts}
        if source.role is None:
            raise IsSystem(source, list(roles))
        if source.role not in roles:
            hint = suggest(source.role, roles) or f"it has {', '.join(roles)}"
            raise DylogError(Diagnostic(f"{code(source.name)} has no role called {code(source.role)}", hint=hint))
        return roles[source.role]

    @property
    def statements(self) -> tuple[list[Node], list[Node]]:
        """Those of every role, and those of this one alone."""
        return self._common, self._parts[self.agent]

    @property
    def of_others(self) -> list[Node]:
        """The statements of the other roles."""
        return [tree for agent, part in self._parts.items() if agent is not self.agent for tree in part]

    def system(self, common: Sequence[tuple[Span, Node]], of_others: Sequence[Node] | None) -> System:
        """The statements of every role, and of the other roles, come with those of the files that they use."""
        read, written = self._read, subtrees(self._heading)
        for tree in written:
            if word(tree) in ("hides", "lemma", "minimize"):
                hint = "put it in the query of a role"
                raise read.error(tree, f"`{word(tree)}` is about one role, and not about a system", hint)
        properties = tuple([read_property(read, tree) for tree in written])
        channels = tuple([self._channel(tree) for tree in self._whole if tree.data == "channel"])
        name, span = word(self._heading, 1), read.span(self._heading)
        inputs = frozenset([word(tree, 1) for _, tree in common if tree.data == "input"])
        agents = None if of_others is None else frozenset(_agents_in(of_others, [tree for _, tree in common]))
        places = tuple([at for at, _ in common])
        return System(name, tuple(self._parts), properties, channels, inputs, span, places, agents)

    def _channel(self, statement: Node) -> ChannelRule:
        senders, receivers, kinds = subtrees(statement)
        rule = ChannelRule(self._roles(senders), self._roles(receivers), RELIABLE, self._read.span(statement))
        if len({*rule.senders, *rule.receivers}) == 1:
            raise self._read.error(receivers, "a channel leads from one role to another")
        for tree in subtrees(kinds):
            rule = rule._replace(kind=rule.kind.joined(self._kind(tree)))
        return rule

    def _roles(self, tree: Node) -> tuple[Term, ...]:
        """A name, a pattern such as `_` or `voter(_)`, or a list of these."""
        found: list[Term] = []
        for written in subtrees(tree) if tree.data == "list" else [tree]:
            pattern = self._read.term(written) if written.data != "tail" else t.NIL
            if not (matching := [role for role in self._parts if may_match(pattern, role)]):
                names = list(map(show, self._parts))
                hint = suggest(show(pattern), names) or f"it has {', '.join(names)}, and `_` stands for all"
                raise self._read.error(written, f"{shown(pattern)} is no role of this system", hint)
            found += matching
        if not found:
            raise self._read.error(tree, "this names no role")
        return tuple(found)

    def _kind(self, tree: Node) -> ChannelKind:
        kind = self._read.term(tree)
        if isinstance(kind, Struct) and kind.name == "bounded":
            if len(kind.args) != 1 or not isinstance(bound := kind.args[0], int) or bound < 1:
                raise self._read.error(tree, "`bounded` takes a number of messages from 1", "write `bounded(2)`")
            return ChannelKind(bound=bound)
        if (name := show(kind)) not in FLAGS:
            hint = suggest(name, _KINDS) or f"write {either(map(code, _KINDS))}; without these it keeps its order"
            raise self._read.error(tree, f"{shown(kind)} is no kind of channel", hint)
        return ChannelKind(name == "unordered", name == "lossy", name == "duplicating", name == "selective")

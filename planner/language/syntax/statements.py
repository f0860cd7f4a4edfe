"""Builds a theory from the parse trees of its statements."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeVar, cast

from planner.language.messages import shown
from planner.language.patterns import rules_reading_beliefs, rules_reading_inputs
from planner.language.syntax.agent_statements import AgentRulesBuilder
from planner.language.syntax.expressions import TreeReader, Vocabulary
from planner.language.syntax.lexer import one_line
from planner.language.syntax.parser import Node, subtrees, word
from planner.language.syntax.type_reader import BUILT_IN
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var

Headed = TypeVar("Headed", n.Expects, n.Local, n.Rule, n.Effect, n.Senses, n.Clause, n.Fresh)


class TheoryBuilder(AgentRulesBuilder):
    """The statements read so far. The method for each kind has the name that the grammar gives it."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: dict[str, n.Input] = {}
        self.initial: list[n.Initially] = []
        self.secrets: list[n.Belief] = []
        self.functions: dict[Key, list[n.Belief]] = {}
        self.assumables: list[n.Belief] = []
        self.messages: dict[Key, n.Message] = {}
        self.expectations: list[n.Expects] = []
        self.fresh: list[n.Fresh] = []
        self.comes_from: dict[Key, n.ComesFrom] = {}
        self.locals: list[n.Local] = []
        self.preconditions: list[n.Rule] = []
        self.effects: list[n.Effect] = []
        self.sensors: list[n.Senses] = []
        self.clauses: list[n.Clause] = []
        self.rules: list[n.Rule] = []
        self.costs: list[n.Cost] = []
        self.chances: list[n.Chance] = []
        self.queries: dict[str, n.Query] = {}

    def add(self, read: TreeReader, tree: Node) -> None:
        read.vocabulary.has_new_form |= tree.data in ("one", "comes_from")
        getattr(self, f"_{tree.data}")(read, tree, *subtrees(tree))

    def theory(self, agent: Struct, sources: Sequence[Source], vocabulary: Vocabulary) -> n.Theory:
        rules = _by_head(self.rules)
        return n.Theory(
            agent=agent,
            sources=tuple(sources),
            inputs=self.inputs,
            initially=self.initial,
            secrets=self.secrets,
            messages=self.messages,
            expects=_by_head(self.expectations),
            locals=_by_head(self.locals),
            possible=_by_head(self.preconditions),
            effects=_by_head(self.effects),
            senses=_by_head(self.sensors),
            procedures=_by_head(self.clauses),
            rules=rules,
            # An input is known to us alone, so a rule that reads one is no common knowledge either.
            private=rules_reading_beliefs(rules) | rules_reading_inputs(rules),
            costs=self.costs,
            chances=self.chances,
            assumable=self.assumables,
            queries=self.queries,
            told=_by_head(self.told),
            tell=_by_head(self.tell),
            life=self.life(),
            types=vocabulary.types.named,
            fields=frozenset(vocabulary.fields),
            fresh=_by_head(self.fresh),
            comes_from=self.comes_from,
            has_json=vocabulary.has_new_form or vocabulary.types.has_new_form,
            functions=self.functions,
            counted=frozenset(vocabulary.counted),
        )

    def _input(self, read: TreeReader, tree: Node, extent: Node) -> None:
        name = word(tree, 1)
        if name in self.inputs:
            raise duplicate_error(f"the input `{name}` is declared twice", read.span(tree), self.inputs[name].span)
        self.inputs[name] = n.Input(name, read.type(extent), read.span(tree))

    def _type_definition(self, read: TreeReader, tree: Node, _: Node) -> None:
        if word(tree, 2) != "=":
            raise read.error(tree.children[2], f"`{word(tree, 2)}` cannot stand here", "write `type NAME = TYPE.`")
        read.vocabulary.has_new_form = True
        if word(tree, 1) not in BUILT_IN:  # that has its own error
            read.vocabulary.types.definition(word(tree, 1))

    def _gives_fresh(self, read: TreeReader, tree: Node, call: Node, items: Node) -> None:
        """It reads no field, so it does not make a proof follow one."""
        head, mentioned = read.call(call), dict(read.vocabulary.fields)
        values = _terms(read, items)
        read.vocabulary.fields, read.vocabulary.has_new_form = mentioned, True
        for value, written in zip(values, subtrees(items), strict=True):
            if not isinstance(root := records.path_of(value)[0], Var) or root not in head.args:
                hint = "name an argument of the head or a field of one, as in `made(psp, self, P) gives fresh P.id.`"
                raise read.error(written, f"{shown(value)} is no part of `{head.name}`", hint)
        self.fresh.append(n.Fresh(head, values, read.span(tree)))

    def _comes_from(self, read: TreeReader, tree: Node, fluent: Node, step: Node) -> None:
        source = n.ComesFrom(read.call(fluent), read.call(step), read.span(tree))
        if (first := self.comes_from.setdefault(source.fluent.key, source)) is not source:
            raise duplicate_error(
                f"the spec says twice where `{source.fluent.name}` comes from", source.span, first.span
            )

    def _initially(self, read: TreeReader, tree: Node, beliefs: Node, proviso: Node | None = None) -> None:
        self.initial.append(n.Initially(_terms(read, beliefs), _condition(read, proviso), read.span(tree)))

    def _secret(self, read: TreeReader, tree: Node, beliefs: Node) -> None:
        self.secrets += _beliefs(read, beliefs)

    def _one(self, read: TreeReader, tree: Node, call: Node) -> None:
        pattern = read.call(call)
        if all(var.name != "_" for var in t.variables(pattern)):
            hint = "variables are the key, and `_` is the value, as in `one status(Order, _).`"
            raise read.error(call, f"`one {pattern.name}` has no `_` to say what there is one of", hint)
        if pattern.flags & ~t.OPEN:
            raise read.error(call, "after `one`, only names, numbers, texts and variables may be arguments")
        self.functions.setdefault(pattern.key, []).append(n.Belief(pattern, read.span(tree)))

    def _assumable(self, read: TreeReader, tree: Node, beliefs: Node) -> None:
        self.assumables += _beliefs(read, beliefs)

    def _message(self, read: TreeReader, tree: Node, call: Node, names: Node | None = None) -> None:
        typed = read.call(call)
        picks = [types.as_pick(arg) or types.Pick(arg, types.ANY) for arg in typed.args]
        head = Struct(typed.name, tuple([pick.variable for pick in picks]))
        if len(head.args) < 2:
            hint = f"write `message {head.name}(From, To).`"
            raise read.error(call, f"the message `{head.name}` needs a sender and a receiver", hint)
        for position, (arg, written) in enumerate(zip(head.args, subtrees(call), strict=True)):
            if not isinstance(arg, Var) or arg in head.args[:position]:
                hint = "values go where it is sent or received, and a type after its variable, as in `Status: [200]`"
                raise read.error(written, f"each argument of `message {head.name}` must be a variable of its own", hint)
        named = set()
        for written in subtrees(names) if names else ():
            if (arg := read.term(written)) not in head.args[2:]:
                raise read.error(written, f"{shown(arg)} is not an argument of `{head.name}` after sender and receiver")
            named.add(head.args.index(arg))
        message = n.Message(head, tuple(sorted(named)), read.span(tree))
        first = self.messages.setdefault(head.key, message)
        if first.named != message.named:
            raise duplicate_error(
                f"the message `{head.name}` is declared twice, with different `names`",
                message.span,
                first.span,
            )
        if typed is not head:
            if any(pick.fresh or t.flags_of(pick.type.term) & t.OPEN for pick in picks):
                hint = f"say what is fresh in a law, as in `{head.name}(…, Reply) gives fresh Reply.id.`"
                raise read.error(call, "the types in a declaration can have no variable and no `fresh`", hint)
            read.vocabulary.has_new_form = True
            self.messages[head.key] = replace(first, forms=(*first.forms, tuple([pick.type for pick in picks])))

    def _local(self, read: TreeReader, tree: Node, *calls: Node) -> None:
        self.locals += [n.Local(read.call(call), read.span(call)) for call in calls]

    def _expects(self, read: TreeReader, tree: Node, head: Node, *replies: Node) -> None:
        self.expectations.append(n.Expects(read.call(head), tuple(map(read.call, replies)), read.span(tree)))

    def _possible(self, read: TreeReader, tree: Node, head: Node, proviso: Node | None = None) -> None:
        self.preconditions.append(n.Rule(read.call(head), _condition(read, proviso), read.span(tree)))

    def _rule(self, read: TreeReader, tree: Node, head: Node, body: Node | None = None) -> None:
        self.rules.append(n.Rule(read.call(head), _condition(read, body), read.span(tree)))

    def _causes(self, read: TreeReader, tree: Node, head: Node, beliefs: Node, proviso: Node | None = None) -> None:
        sure, condition = tree.data == "causes", _condition(read, proviso)
        self.effects.append(n.Effect(read.call(head), sure, _terms(read, beliefs), condition, read.span(tree)))

    _may_cause = _causes

    def _senses(self, read: TreeReader, tree: Node, head: Node, *written: Node) -> None:
        outcomes = tuple([read.pattern(each) if _has_type(each) else read.term(each) for each in written])
        if len(outcomes) == 1 and not t.flags_of(outcomes[0]) & t.PICKED:
            outcomes += (t.deny(outcomes[0]),)
        self.sensors.append(n.Senses(read.call(head), outcomes, read.span(tree)))

    def _clause(self, read: TreeReader, tree: Node, head: Node, body: Node) -> None:
        self.clauses.append(n.Clause(read.call(head), read.program(body), read.span(tree)))

    def _costs(self, read: TreeReader, tree: Node, head: Node, amount: Node) -> None:
        self.costs.append(n.Cost(read.call(head), _amount(read, amount), read.span(tree)))

    def _chance(self, read: TreeReader, tree: Node, outcome: Node, amount: Node) -> None:
        chance = _amount(read, amount)
        if not isinstance(chance, Fraction) or not 0 <= chance <= 1:
            raise read.error(amount, "a chance is a number from 0 to 1", "one in four is `0.25`")
        self.chances.append(n.Chance(read.pattern(outcome), chance, read.span(tree)))

    def _query(self, read: TreeReader, tree: Node, *parts: Node) -> None:
        name, span = word(tree, 1), read.span(tree)
        if name in self.queries:
            raise duplicate_error(f"there are two queries called `{name}`", span, self.queries[name].span)
        given = _beliefs(read, subtrees(parts[0])[0]) if parts[0].data == "given" else []
        body, *written = parts[1:] if given else parts
        program = read.program(body)
        properties = [n.Property("finishes", "finishes", program.span)]
        properties += [read_property(read, part) for part in written if word(part) not in ("minimize", "lemma")]
        lemmas = tuple([read_property(read, part) for part in written if word(part) == "lemma"])
        minimize = any(word(part) == "minimize" for part in written)
        self.queries[name] = n.Query(name, tuple(given), program, tuple(properties), minimize, span, lemmas=lemmas)


def duplicate_error(message: str, span: Span, first: Span) -> DylogError:
    return DylogError(Diagnostic(message, span, also=(("the first is here", first),)))


def _has_type(tree: Node) -> bool:
    return any(part.data == "typed" for part in tree.iter_subtrees())


def _terms(read: TreeReader, tree: Node) -> tuple[Term, ...]:
    return tuple(map(read.term, subtrees(tree)))


def _beliefs(read: TreeReader, tree: Node) -> list[n.Belief]:
    return [n.Belief(read.term(item), read.span(item)) for item in subtrees(tree)]


def _condition(read: TreeReader, tree: Node | None) -> n.Condition | None:
    return None if tree is None else read.condition(tree)


def _amount(read: TreeReader, tree: Node) -> Fraction | Term:
    if tree.data == "decimal":
        return Fraction(read.digits(tree))
    amount = read.term(tree)
    return Fraction(amount) if isinstance(amount, int) else amount


def read_property(read: TreeReader, tree: Node) -> n.Property:
    last = tree.children[-1]
    if isinstance(last, str) or last.data != "label":
        return _unnamed_property(read, tree)
    return replace(_unnamed_property(read, Node(tree.data, tree.children[:-1])), name=read.label(last))


def _unnamed_property(read: TreeReader, tree: Node) -> n.Property:
    kind, span, parts = cast(Any, word(tree)), read.span(tree), subtrees(tree)
    if kind == "before":
        read.vocabulary.has_new_form = True
        occurs = n.Occurs(Struct(n.DONE[0], (read.call(parts[0]),)), read.span(parts[0]))
        return n.Property("never", one_line(span), span, n.Unmet(occurs, read.condition(parts[1]), span))
    if kind != "hides":
        return n.Property(kind, one_line(span), span, _condition(read, parts[0] if parts else None))
    audience = read.term(parts[1])
    observers, tail = t.split_list(audience) if parts[1].data == "list" else ([audience], t.NIL)
    if not observers or tail is not t.NIL:
        raise read.error(parts[1], "`hides` needs an agent, or a list of one or more agents, after `from`")
    exception = _condition(read, parts[2] if len(parts) == 3 else None)
    return n.Property(kind, one_line(span), span, exception, read.term(parts[0]), tuple(observers))


def _by_head(statements: Iterable[Headed]) -> dict[Key, list[Headed]]:
    groups: dict[Key, list[Headed]] = {}
    for statement in statements:
        groups.setdefault(statement.head.key, []).append(statement)
    return groups

"""Information flow across roles: a message takes the origins of its values along, as in dynamic taint tracking.

Inside a party, its own inputs and receptions have the names that they have for the role alone. On a channel and in
other parties, their names say whose they are. Senders and fluents have one name everywhere. So what all parties have
told an agent can be put into one store, and `learns` is then evaluated as it is for one role.

A role whose steps depend on origins, as by a test of `learns`, gets its messages bare. It must act as its executor
would, and that cannot see where a peer got a value. Whatever passes through such a role is not followed.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from planner.language.patterns import is_named, may_match, strip_prefixes
from planner.model.ast.theory import (
    Aggregating,
    And,
    Condition,
    Counted,
    CountedBy,
    Flow,
    Holds,
    Not,
    Or,
    Property,
    Step,
    System,
    Theory,
    Unmet,
    atoms,
    own_terms,
    terms_in,
)
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Guard, any_of, both, unless
from planner.model.logic.terms import GIVEN, Struct, Term, Traced
from planner.model.plans import graph as plans
from planner.model.semantics import information_flow, provenance
from planner.model.semantics.context import (
    Context,
    TrackedHistory,
    conditions,
    gained_terms,
    programs,
    stated_terms,
)
from planner.model.semantics.provenance import FLUENT, RECEPTION, SENDER
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import LAPSED, TOLD, Store, is_belief
from planner.model.step.events import Event, Point, Transition
from planner.symbolic.cfa.builder import Problem
from planner.verifier.composition.product.state import GlobalState, Party

_OWNED = "owned "  # (position of a party, name of one of its receptions)
_ASCRIBED = "ascribed"  # (agent, fluent): the party has believed, or ceased to rule out, that the agent knows it


class DataFlow:
    """Without a `system`, the first role still takes a reply to echo all that it told its sender, as it does alone."""

    def __init__(self, roles: Sequence[Problem], system: System | None) -> None:
        self._roles, self._system, self._names = roles, system, [role.theory.agent for role in roles]
        held = {key for role in roles for key in _named_as_data(role)}
        self.testers = {who for who, role in enumerate(roles) if _acts_on_origins(role, held & role.theory.private)}
        self.trusters = {who for who, role in enumerate(roles) if _has_fresh_values(role)}
        self._echoing = self.testers | (set() if system else {0})
        claims = [prop.condition for prop in system.properties] if system else []
        of_all = [atom for role in roles for atom in atoms_behind(role.theory, claims) if isinstance(atom, Flow)]
        self._asked = [
            {flow.relation for flow in [*of_all, *atoms_behind(role.theory, _claims(role))] if isinstance(flow, Flow)}
            for role in roles
        ]
        self._traces_senders = any(flow.relation == "came_from" for flow in of_all)
        self.system_asks_of_values = any(var.name != "_" for var in t.variables(*[flow.subject for flow in of_all]))
        self.is_asked = any(self._asked)
        self.is_on = len(roles) > 1 and bool(self.trusters or self.is_asked)
        # A value that a role holds may have begun in any other, and have reached the observer from there.
        self._follows_all = any(TrackedHistory(role.theory, role.query).receptions for role in roles)
        self._follows_fluents = any("learns" in asked for asked in self._asked)

    def histories(self) -> list[TrackedHistory]:
        """What each party must keep. It may be asked about any event, and be told any fluent, that another names."""
        of_all = [prop.condition for prop in self._system.properties if prop.condition] if self._system else []
        found = [
            TrackedHistory(role.theory, role.query, [*of_all, *(role.plan.conditions() if role.plan else ())])
            for role in self._roles
        ]
        events, any_event = set().union(*[needs.events for needs in found]), any(needs.any_event for needs in found)
        asking = [needs for needs, asked in zip(found, self._asked, strict=True) if "learns" in asked]
        fluents = {key: None for needs in asking for key in needs.fluents}
        any_fluent = any(needs.any_fluent for needs in asking)
        secrets = {secret.term.key for role in self._roles for secret in role.theory.secrets if is_named(secret.term)}
        secrets = secrets.union(*[needs.unknown_to_others for needs in found]) if asking else set()
        curious = self.trusters | {who for who, asked in enumerate(self._asked) if "came_from" in asked}
        for who, needs in enumerate(found):
            needs.events, needs.any_event = events, any_event
            needs.fluents, needs.any_fluent = needs.fluents | fluents, needs.any_fluent or any_fluent
            needs.unknown_to_others |= set() if who in self.testers else secrets  # to mark what it reads out of one
            needs.senders |= bool(curious - {who})
            needs.receptions |= self._follows_all
            needs.counted = self._counted(self._roles[who], of_all)
        return found

    def _counted(self, role: Problem, of_all: Sequence[Condition]) -> set[t.Key]:
        """A system counts a message where it is sent. For its reader to count too would make each copy a new state."""
        peers = [name for name in self._names if name is not role.theory.agent]
        steps = [part.term for part in programs(role.theory, role.query) if isinstance(part, Step)]
        steps += [reply for group in role.theory.expects.values() for law in group for reply in law.replies]
        made = {step.key for step in steps if step.key not in role.theory.messages or step.args[0] not in peers}
        counted = [atom for condition in of_all for atom in atoms(condition) if isinstance(atom, Counted)]
        own = TrackedHistory(role.theory, role.query, role.plan.conditions() if role.plan else ()).counted
        by_role = {atom.counted.key for atom in counted if isinstance(atom, CountedBy)}
        return own | by_role | {atom.key for atom in counted if atom.key in made}

    def followed_by(self, who: int) -> frozenset[Term]:
        """The senders whose messages come to this party with their true origins, and so need not be taken to echo."""
        is_exact = self.is_on and who not in self._echoing
        return frozenset([name for peer, name in enumerate(self._names) if is_exact and peer not in self.testers])

    def overstated(self, who: int, sender: int, taken: Event) -> list[Term]:
        """The origins that a role's message may have only because one of the two tests origins, and so it echoes."""
        if self.testers.isdisjoint((who, sender)) or not (self._system or who):
            return []
        true = provenance.of_sender(self._names[sender])
        return [origin for origin, _ in provenance.origins_of(taken.term) if origin is not true]

    def is_understated(self, who: int, sender: int, party: Party, message: Struct) -> bool:
        """Whether a tester loses an origin that it can name, such as an input of all roles, and no echo restores it."""
        origins = provenance.origins_of(self.local(who, message)) if who in self.testers else ()
        named = [o for o, _ in origins if o.name == FLUENT or (o.name == GIVEN and self._owner(o) is None)]
        return any(party.point.store.get(Struct(TOLD, (self._names[sender], origin))) is not True for origin in named)

    def sent(self, who: int, context: Context, message: Struct) -> tuple[Term, ...]:
        """The content of a message as it travels."""
        if not self.is_on:
            return t.plain_struct(message).args[2:]
        held = information_flow.content(context, message) if self._follows_fluents else []
        content = [_marked(context, arg, held) if held else arg for arg in message.args[2:]]
        return tuple([self.shared(who, _identified(arg)) for arg in content])

    def delivered(self, who: int, message: Struct) -> Struct:
        if who in self.testers or not message.flags & t.TRACED:
            return t.plain_struct(message)
        return Struct(message.name, tuple([self.local(who, arg) for arg in message.args]))

    def local(self, who: int, value: Term) -> Term:
        """A value from elsewhere, with the names that its origins have in this party."""
        return _renamed(value, partial(self._local, who))

    def shared(self, who: int, value: Term) -> Term:
        """A party's value, with the names that its origins have elsewhere."""
        return _renamed(value, partial(self._shared, who))

    def _shared(self, who: int, origin: Struct) -> Struct | None:
        """None for an origin that no property asks about, since it would only tell states apart."""
        if origin.name not in (GIVEN, RECEPTION):
            return origin if origin.name == SENDER or (origin.name == FLUENT and self._follows_fluents) else None
        name, *path = origin.args
        if self._owner(origin) is not None or self._is_common(origin):
            return origin
        if origin.name == GIVEN:
            who = first_with_input(self._roles, who, str(name).partition(".")[0])
        owned = f"{name} of {self._names[who]}" if origin.name == GIVEN else Struct(_OWNED, (who, name))
        return Struct(origin.name, (owned, *path)) if self._follows_all or "learns" in self._asked[who] else None

    def _local(self, who: int, origin: Struct) -> Struct | None:
        if origin is provenance.of_sender(self._names[who]) and not self._traces_senders:
            return None
        if origin.name not in (GIVEN, RECEPTION) or self._owner(origin) != who:
            return origin
        name, *path = origin.args
        bare = name.args[1] if isinstance(name, Struct) else str(name).removesuffix(f" of {self._names[who]}")
        return Struct(origin.name, (bare, *path))

    def _owner(self, origin: Struct) -> int | None:
        name = origin.args[0]
        if origin.name == GIVEN:
            return next((who for who, role in enumerate(self._names) if str(name).endswith(f" of {role}")), None)
        owner = name.args[0] if isinstance(name, Struct) and name.name == _OWNED else None
        return owner if isinstance(owner, int) else None

    def _is_common(self, origin: Struct) -> bool:
        common = self._system.common_inputs if self._system else ()
        return origin.name == GIVEN and str(origin.args[0]).partition(".")[0] in common

    def store(self, state: GlobalState, who: int | None) -> Store:
        """A party's store or, for None, an empty one, with all that any party has told any agent.

        Nobody learns what was theirs to begin with.
        """
        store = Store() if who is None else state.parties[who].point.store.draft()
        for teller, party in enumerate(state.parties):
            for agent, told, guard in self._told_by(party) if teller != who else ():
                if isinstance(told, Struct) and (origin := self._shared(teller, told)):
                    owner = self._owner(origin) if who is None else who
                    returns = owner is not None and party.machine.context.unify(agent, self._names[owner], {})
                    if known_as := origin if who is None else self._local(who, origin):
                        store.add(Struct(TOLD, (agent, known_as)), unless(guard, returns))
        return store.finish()

    def _told_by(self, party: Party) -> Iterator[tuple[Term, Term, Guard]]:
        yield from [(fact.args[0], fact.args[1], guard) for fact, guard in party.point.store.family((TOLD, None))]
        yield from [(agent, provenance.of_fluent(fluent), guard) for agent, fluent, guard in ascribed(party)]

    def recorded(self, context: Context, step: Transition) -> Point:
        """The point after a step, or the first, with what the step gives away that no origin of a message shows."""
        if not self.is_on:
            return step.point
        store, name = step.point.store.draft(), context.theory.agent
        for guard, belief in _new_beliefs(context, step) if self._follows_fluents else ():
            if (known := _knower(context, belief)) is not None:
                origin = provenance.of_fluent(belief.args[-1])
                was_sent = any_of([g for each, g in provenance.origins_of(belief) if each is origin and known is name])
                store.add(t.plain_struct(Struct(_ASCRIBED, (known, belief.args[-1]))), unless(guard, was_sent))
        is_traced = self._traces_senders and self._names.index(name) not in self.testers
        if is_traced and step.event and step.event.kind == "send" and step.event.term.args[2:]:
            # An agent with no role may echo even a constant, and puts no mark on it as a role would.
            store.add(Struct(TOLD, (t.plain(step.event.term.args[1]), provenance.of_sender(name))), True)
        return step.point._replace(store=store.finish())

    def ascribes_openly(self, context: Context) -> bool:
        """Whether a first belief with a variable says that someone knows a watched fluent. No store holds that."""
        facts = [fact for group in context.defaults.values() for _, fact, _ in group]
        return self._follows_fluents and any(_knower(context, fact) is not None for fact in facts)


def _new_beliefs(context: Context, step: Transition) -> list[tuple[Guard, Struct]]:
    """Those that a step gains or, if they are about another agent, no longer rules out."""
    if step.event:
        return [(c.guard, c.literal.fact) for c in step.changes if c.sure or c.literal.subject[1:]]
    first = list(step.point.store)
    lapses = [(g, fact.args) for key in context.secrets for fact, g in step.point.store.family((LAPSED, key))]
    return [(g, fact) for fact, g in first if is_belief(fact)] + [(g, Struct("B+", args)) for g, args in lapses]


def _knower(context: Context, belief: Struct) -> Term | None:
    """Who knows a watched fluent, by this belief of a party. That may be the party, unless it is its own secret."""
    fluent = t.peel(belief.args[-1])
    if not (isinstance(fluent, Struct) and context.watches(fluent.key)):
        return None
    if len(belief.args) == 1:
        return None if fluent.key in context.secrets else context.theory.agent
    return belief.args[0] if belief.name in ("B+", "B-") else None


def ascribed(party: Party) -> Iterator[tuple[Term, Term, Guard]]:
    """Each agent and watched fluent that it knows by the party's beliefs alone, as with `hint causes B[spy] ill`."""
    buckets = [bucket for (kind, _), bucket in party.point.store.buckets.items() if kind == _ASCRIBED]
    return ((fact.args[0], fact.args[1], guard) for bucket in buckets for fact, guard in bucket.facts.items())


def first_with_input(roles: Sequence[Problem], who: int, name: str) -> int:
    """The first of the roles for which this input of a party is one and the same, as their system declares it."""
    system = roles[who].theory.system
    if not system or name not in system.common_inputs:
        return who
    texts = [role.theory.system and role.theory.system.span.source.text for role in roles]
    return texts.index(system.span.source.text)


def echoes(party: Party, message: Struct) -> Iterator[tuple[Term, Guard]]:
    """Each value in a travelling message that the party takes to be `fresh`, where it derives from one it sent."""
    context, ours = party.machine.context, provenance.of_sender(party.name)
    places: list[tuple[Guard, Term, Env]] = []
    for offer in party.at.incoming:
        if fresh := [pick.variable for pick in types.picks_in(offer.term) if pick.fresh]:
            env: Env = {}
            fits = both(offer.guard, context.unify(offer.term, message, env))
            places += [(fits, variable, env) for variable in fresh]
    for law in party.machine.theory.fresh.get(message.key, ()):
        env = {}
        fits = context.match_head(law.head, message, env)
        places += [(fits, value, env) for value in law.values]
    for fits, place, env in places:
        value = t.NIL if fits is False else context.resolve(place, env)
        derives = any_of([guard for origin, guard in provenance.origins_of(value) if origin is ours])
        if (echoed := both(fits, derives)) is not False:
            yield value, echoed


def asks_who_learns(theory: Theory, prop: Property) -> bool:
    """Also through a rule, or through a law that records the answer in a fluent."""
    laws: dict[t.Key, list[Condition | None]] = {}
    for law in [law for group in theory.effects.values() for law in group]:
        for fluent in [part for belief in law.beliefs for part in t.subterms(belief) if isinstance(part, Struct)]:
            laws.setdefault(fluent.key, []).extend([law.condition] * fluent.name.isidentifier())
    return any(isinstance(atom, Flow) for atom in atoms_behind(theory, [prop.condition], laws))


def may_read(flow: Flow, origin: Term) -> bool:
    """Whether one more origin of a value can make the condition true."""
    if flow.relation == "learns" or not isinstance(origin, Struct):
        return True
    return origin.name == SENDER and (bool(origin.flags) or may_match(flow.agent, origin.args[0]))


def flows_with_polarity(theory: Theory, prop: Property, polarity: bool) -> list[Flow]:
    """Those that, by having this truth value, can help a run to break the property or to show a `sometimes`."""

    def inside(signed: tuple[Condition | None, bool]) -> list[tuple[Condition | None, bool]]:
        condition, sign = signed
        if isinstance(condition, And | Or):
            return [(part, sign) for part in condition.conditions]
        if isinstance(condition, Not | Unmet):
            return [(condition.condition, not sign)]
        if isinstance(condition, Holds) and (key := _called_plainly(condition.term)):
            return [(rule.condition, sign) for rule in theory.rules.get(key, ())]
        behind = atoms_behind(theory, [condition]) if isinstance(condition, Holds | Aggregating) else []
        return [(atom, either) for atom in behind if isinstance(atom, Flow) for either in (True, False)]

    found = reachable([(prop.condition, prop.kind in ("never", "sometimes"))], inside)
    return [condition for condition, sign in found if isinstance(condition, Flow) and sign == polarity]


def _called_plainly(belief: Term) -> t.Key | None:
    """The name of a fluent that stands under no prefix but `B`."""
    while isinstance(belief, Struct) and belief.name == t.BELIEVES:
        belief = belief.args[-1]
    return belief.key if is_named(belief) and strip_prefixes(belief) is belief else None


def atoms_behind(
    theory: Theory,
    roots: Iterable[Condition | None],
    more: Mapping[t.Key, list[Condition | None]] | None = None,
    held: Collection[t.Key] | None = None,
) -> list[Condition]:
    """Those of the conditions, of the rules that these may call, and of `more` conditions by the name that they set.

    A test of a variable may call each predicate that can be `held` in one, which by default is every private one.
    """
    by_variable = sorted(theory.private if held is None else held)

    def called(condition: Condition | None) -> list[Condition | None]:
        keys = [part.key for term in terms_in(condition) for part in t.subterms(term) if isinstance(part, Struct)]
        if any(isinstance(atom, Holds) and not is_named(strip_prefixes(atom.term)) for atom in atoms(condition)):
            keys += by_variable
        rules = [rule.condition for key in keys for rule in theory.rules.get(key, ())]
        return rules + [each for key in keys for each in (more or {}).get(key, ())]

    return [atom for condition in reachable(roots, called) for atom in atoms(condition)]


def _claims(role: Problem) -> list[Condition | None]:
    return [prop.condition for prop in role.query.properties]


def _named_as_data(role: Problem) -> set[t.Key]:
    """The names that a step of the role may put in a variable, its own or a peer's."""
    theory, query = role.theory, replace(role.query, properties=())
    read = [atom for condition in conditions(theory, query) for atom in atoms(condition)]
    holders = [*stated_terms(theory, query), *gained_terms(theory), *(role.plan.terms() if role.plan else ())]
    holders += [strip_prefixes(atom.term) for atom in read if isinstance(atom, Holds)]
    data = [arg for holder in holders if isinstance(holder, Struct) for arg in holder.args]
    data += [term for atom in read if not isinstance(atom, Holds) for term in terms_in(atom)]
    return {part.key for term in data for part in t.subterms(term) if isinstance(part, Struct)}


def _acts_on_origins(role: Problem, held: Collection[t.Key]) -> bool:
    """A `before` counts, since the step function records whether it is met."""
    theory, nodes = role.theory, role.plan.nodes if role.plan else ()
    in_rules = {rule.condition for group in theory.rules.values() for rule in group}
    read = [each for each in conditions(theory, replace(role.query, properties=())) if each not in in_rules]
    read += [*(role.plan.conditions() if role.plan else ()), *[c for c in _claims(role) if isinstance(c, Unmet)]]
    picks_by_origin = any(isinstance(node, plans.Act | plans.Sense) and node.carries is not None for node in nodes)
    return picks_by_origin or any(isinstance(atom, Flow) for atom in atoms_behind(theory, read, held=held))


def _has_fresh_values(role: Problem) -> bool:
    written = [term for part in programs(role.theory, role.query) for term in own_terms(part)]
    return bool(role.theory.fresh) or any(pick.fresh for term in written for pick in types.picks_in(term))


def _marked(context: Context, term: Term, held: Sequence[tuple[Guard, Struct, bool]]) -> Term:
    """What a receiver takes out of a watched fluent, or looks up by it, derives from it, though it is a constant."""
    bare = t.peel(term)
    if not isinstance(bare, Struct) or not bare.args:
        names = [(guard, fluent) for guard, fluent, _ in held if not fluent.args]
        cases = [(provenance.of_fluent(name), both(guard, context.unify(bare, name, {}))) for guard, name in names]
        return provenance.trace(term, via=provenance.union([case for case in cases if case[1] is not False]))
    if bare.name == t.MAYBE:
        return provenance.inherit(Struct(bare.name, (bare.args[0], _marked(context, bare.args[1], held))), term)
    whole = t.plain_struct(bare)
    via = provenance.union([(provenance.of_fluent(fluent), guard) for guard, fluent, _ in held if fluent is whole])
    args = tuple([provenance.trace(_marked(context, arg, held), via=via) for arg in bare.args])
    return provenance.inherit(Struct(bare.name, args), term)


def _identified(term: Term) -> Term:
    """A value that was looked up is known by what it was read out of. Its receiver's name for it must not hide that."""
    if isinstance(term, Traced):
        own = provenance.identity(Traced(t.NIL, term.own, term.via))
        return provenance.trace(provenance.inherit(_identified(term.value), term), own)
    if isinstance(term, Struct) and term.flags & t.TRACED:
        return Struct(term.name, tuple(map(_identified, term.args)))
    return term


def _renamed(term: Term, rename: Callable[[Struct], Struct | None]) -> Term:
    if isinstance(term, Traced):
        own, via = [[(new, g) for old, g in origins if (new := rename(old))] for origins in (term.own, term.via)]
        return provenance.trace(_renamed(term.value, rename), (*own,), (*via,))
    if isinstance(term, Struct) and term.flags & t.TRACED:
        return Struct(term.name, tuple([_renamed(arg, rename) for arg in term.args]))
    return term

"""Information flow across roles: a message takes the origins of its values along, as in dynamic taint tracking.

Inside a party, its own inputs and receptions have the names that they have for the role alone. On a channel and in
other parties, their names say whose they are. Senders and fluents have one name everywhere. So what all parties have
told an agent can be put into one store, and `learns` is then evaluated as it is for one role.

A role whose steps depend on origins, as by a test of `learns`, gets its messages bare. It must act as its executor
would, and that cannot see where a peer got a value. Whatever passes through such a role is not followed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

from planner.language.patterns import is_named
from planner.model.ast.theory import (
    Condition,
    Counted,
    CountedBy,
    Flow,
    Step,
    System,
    atoms,
)
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.containers import is_unknown
from planner.model.logic.formulas import Guard, all_of, any_of, both, unless
from planner.model.logic.terms import GIVEN, Struct, Term, Traced
from planner.model.semantics import information_flow, provenance
from planner.model.semantics.context import (
    Context,
    TrackedHistory,
    asks_about_receptions,
    flows_of_values,
    programs,
)
from planner.model.semantics.provenance import FLUENT, RECEPTION, SENDER
from planner.model.semantics.solutions import Env, with_fresh_constants
from planner.model.semantics.store import HAPPENED, LAPSED, TOLD, Store, is_belief
from planner.model.step.events import Event, Point, Transition
from planner.symbolic.cfa.builder import Problem
from planner.verifier.composition.product.flow_conditions import (
    acts_on_origins,
    atoms_behind,
    has_fresh_values,
    named_as_data,
    own_claims,
)
from planner.verifier.composition.product.state import GlobalState, Party

_OWNED = "owned "  # (position of a party, name of one of its receptions)
_ASCRIBED = "ascribed"  # (agent, fluent): the party has believed, or ceased to rule out, that the agent knows it
TAKEN = "taken"  # (sender, origin): the origin began in a message of that sender to the party
_Facts = Iterator[tuple[Struct, Guard]]


class DataFlow:
    """Without a `system`, the first role still takes a reply to echo all that it told its sender, as it does alone."""

    def __init__(self, roles: Sequence[Problem], system: System | None) -> None:
        self._roles, self._system, self._names = roles, system, [role.theory.agent for role in roles]
        held = {key for role in roles for key in named_as_data(role)}
        self.testers = {who for who, role in enumerate(roles) if acts_on_origins(role, held & role.theory.private)}
        self.trusters = {who for who, role in enumerate(roles) if has_fresh_values(role)}
        self._echoing = self.testers | (set() if system else {0})
        claims = [prop.condition for prop in system.properties] if system else []
        of_all = [atom for role in roles for atom in atoms_behind(role.theory, claims) if isinstance(atom, Flow)]
        in_rules = [rule.condition for role in roles for group in role.theory.rules.values() for rule in group]
        asked = [
            {
                flow.relation
                for flow in [*of_all, *atoms_behind(role.theory, own_claims(role))]
                if isinstance(flow, Flow)
            }
            for role in roles
        ]
        self._asking = self.trusters | {who for who, relations in enumerate(asked) if "learns" in relations}
        self._curious = self.trusters | {who for who, relations in enumerate(asked) if "came_from" in relations}
        self._traces_senders = any(flow.relation == "came_from" for flow in of_all)
        self.system_asks_of_values = not set(of_all).isdisjoint(flows_of_values([*claims, *in_rules]))
        self.is_asked = any(asked)
        self.is_on = len(roles) > 1 and bool(self.trusters or self.is_asked)

    def histories(self) -> list[TrackedHistory]:
        """What each party must keep. It may be asked about any event, and be told any fluent, that another names."""
        of_all = [prop.condition for prop in self._system.properties if prop.condition] if self._system else []
        found = [
            TrackedHistory(role.theory, role.query, [*of_all, *(role.plan.conditions() if role.plan else ())])
            for role in self._roles
        ]
        events, any_event = set().union(*[needs.events for needs in found]), any(needs.any_event for needs in found)
        asking = [found[who] for who in sorted(self._asking)]
        fluents = {key: None for needs in asking for key in needs.fluents}
        any_fluent = any(needs.any_fluent for needs in asking)
        secrets = {secret.term.key for role in self._roles for secret in role.theory.secrets if is_named(secret.term)}
        secrets = secrets.union(*[needs.unknown_to_others for needs in found]) if asking else set()
        receptions = self._asks_about_receptions()  # what one role holds may have begun in any other
        patterns = None if any_event else list(dict.fromkeys([p for needs in found for p in needs.patterns]))
        for who, needs in enumerate(found):
            needs.events, needs.any_event, needs.keeps_only = events, any_event, patterns
            needs.fluents, needs.any_fluent = needs.fluents | fluents, needs.any_fluent or any_fluent
            needs.unknown_to_others |= set() if who in self.testers else secrets  # to mark what it reads out of one
            needs.senders |= bool(self._curious - {who})
            needs.receptions = receptions
            needs.counted = self._counted(self._roles[who], of_all)
        return found

    def _asks_about_receptions(self) -> bool:
        claims = self._system.properties if self._system else ()
        read = [claim.condition for claim in claims]
        return asks_about_receptions(read, claims) or any(_own_history(role).receptions for role in self._roles)

    def _counted(self, role: Problem, of_all: Sequence[Condition]) -> set[t.Key]:
        """A system counts a message where it is sent. For its reader to count too would make each copy a new state."""
        peers = [name for name in self._names if name is not role.theory.agent]
        steps = [part.term for part in programs(role.theory, role.query) if isinstance(part, Step)]
        steps += [reply for group in role.theory.expects.values() for law in group for reply in law.replies]
        made = {step.key for step in steps if step.key not in role.theory.messages or step.args[0] not in peers}
        counted = [atom for condition in of_all for atom in atoms(condition) if isinstance(atom, Counted)]
        own = _own_history(role).counted
        by_role = {atom.counted.key for atom in counted if isinstance(atom, CountedBy)}
        return own | by_role | {atom.key for atom in counted if atom.key in made}

    def followed_by(self, who: int) -> frozenset[Term]:
        """The senders whose messages come to this party with their true origins, and so need not be taken to echo."""
        is_exact = self.is_on and who not in self._echoing
        return frozenset([name for peer, name in enumerate(self._names) if is_exact and peer not in self.testers])

    def overstated(self, who: int, sender: int, party: Party, taken: Struct) -> list[Term]:
        """The origins that a role's message is taken to echo only because one of the two tests origins."""
        if self.testers.isdisjoint((who, sender)) or not (self._system or who):
            return []
        name = self._names[sender]
        told = [origin for origin, _ in information_flow.told(party.machine.evaluator(party.point), name)]
        return [o for o, _ in provenance.origins_of(taken) if o in told and o is not provenance.of_sender(name)]

    def is_understated(self, who: int, sender: int, party: Party, message: Struct) -> bool:
        """Whether a tester loses an origin that it can name, such as an input of all roles, and no echo restores it."""
        origins = provenance.origins_of(self.local(who, message)) if who in self.testers else ()
        named = [o for o, _ in origins if o.name == FLUENT or (o.name == GIVEN and self._owner(o) is None)]
        store = Store() if who in self.trusters else party.point.store  # a `fresh` value echoes nothing
        return any(store.get(Struct(TOLD, (self._names[sender], origin))) is not True for origin in named)

    def sent(self, who: int, context: Context, message: Struct) -> tuple[Term, ...]:
        """The content of a message as it travels."""
        if not self.is_on:
            return t.plain_struct(message).args[2:]
        held = information_flow.content(context, message) if self._asking else []
        # A real run watches every term, as a proof does not. A list or `null` must not pass for a fluent.
        data = (t.CONS, t.NIL.name, *[t.NULL.name] * context.theory.has_own_json)
        held = [literal for literal in held if literal[1].name not in data]
        content = [_marked(context, arg, held) if held else arg for arg in message.args[2:]]
        return tuple([self.shared(who, _identified(arg)) for arg in content])

    def delivered(self, who: int, message: Struct) -> Struct:
        if who in self.testers and any(map(is_unknown, t.subterms(t.plain(message)))):  # see `received_provenance`
            name = self._names[who]
            raise Undecided(
                f"the steps of {name} depend on where the items of a list or map of unknown length come from"
            )
        if who in self.testers or not message.flags & t.TRACED:
            return t.plain_struct(message)
        return Struct(message.name, tuple([self.local(who, arg) for arg in message.args]))

    def as_sent(self, context: Context, event: Term) -> Term:
        """A party's event as a system sees it. What the party sends comes from it, even if no role takes it."""
        bare, name = t.peel(event), context.theory.agent
        if not (self._traces_senders and isinstance(bare, Struct) and bare.key in context.theory.messages):
            return event
        sender, receiver, *content = provenance.arguments(event)
        mark = provenance.union([(provenance.of_sender(name), context.unify(sender, name, {}))])
        return Struct(bare.name, (sender, receiver, *[provenance.trace(part, via=mark) for part in content]))

    def with_events_as_sent(self, context: Context, store: Store) -> Store:
        if not self._traces_senders:
            return store
        marked = Store({family: bucket for family, bucket in store.buckets.items() if family[0] != HAPPENED})
        for fact, guard in _facts(store, HAPPENED):
            marked.add(Struct(HAPPENED, (self.as_sent(context, fact.args[0]),)), guard)
        return marked.finish()

    def local(self, who: int, value: Term) -> Term:
        """A value from elsewhere, with the names that its origins have in this party."""
        return _renamed(value, partial(self._local, who))

    def shared(self, who: int, value: Term) -> Term:
        """A party's value, with the names that its origins have elsewhere."""
        return _renamed(value, partial(self._shared, who))

    def _shared(self, who: int, origin: Struct) -> Struct | None:
        """None for an origin that no property asks about, since it would only tell states apart."""
        if origin.name not in (GIVEN, RECEPTION) or not self._asking:
            return origin if origin.name == SENDER or (origin.name == FLUENT and self._asking) else None
        name, *path = origin.args
        if self._owner(origin) is not None or self._is_common(origin):
            return origin
        if origin.name == GIVEN:
            who = first_with_input(self._roles, who, str(name).partition(".")[0])
        owned = f"{name} of {self._names[who]}" if origin.name == GIVEN else Struct(_OWNED, (who, name))
        return Struct(origin.name, (owned, *path))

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

        Nobody learns what was theirs to begin with, as an input or a sensed value is and a received one is not.
        """
        store = Store() if who is None else state.parties[who].point.store.draft()
        for teller, party in enumerate(state.parties):
            for agent, told, guard in self._told_by(party) if teller != who else ():
                if isinstance(told, Struct) and (origin := self._shared(teller, told)):
                    owner = self._owner(origin) if who is None else who
                    returns = owner is not None and party.machine.context.unify(agent, self._names[owner], {})
                    if known_as := origin if who is None else self._local(who, origin):
                        store.add(Struct(TOLD, (agent, known_as)), unless(guard, returns))
            for fact, guard in _facts(party.point.store, TAKEN) if teller != who else ():
                sender, taken = fact.args  # what a role has told, it judges by its own record
                is_own = who is not None and party.machine.context.unify(sender, self._names[who], {})
                store.add(Struct(TOLD, (party.name, taken)), unless(guard, is_own))
        return store.finish()

    def _told_by(self, party: Party) -> Iterator[tuple[Term, Term, Guard]]:
        yield from [(fact.args[0], fact.args[1], guard) for fact, guard in party.point.store.family((TOLD, None))]
        yield from [(agent, provenance.of_fluent(fluent), guard) for agent, fluent, guard in ascribed(party)]

    def recorded(self, context: Context, step: Transition, serial: Term | None) -> Point:
        """The point after a step, or the first, with what the step gives away that no origin of a message shows."""
        if not self.is_on:
            return step.point
        store = step.point.store.draft()
        for fact, guard in (
            *self._origins_taken(context, step.event, serial),
            *self._ascriptions(context, step),
            *self._own_mark_told(context, step.event),
        ):
            store.add(fact, guard)
        return step.point._replace(store=store.finish())

    def _origins_taken(self, context: Context, event: Event | None, serial: Term | None) -> _Facts:
        """A party learns each value that begins in a message to it."""
        if context.needs.receptions and event and event.kind == "receive":
            who = self._names.index(context.theory.agent)
            for origin, guard in provenance.origins_of(event.term):
                if _serial_of(origin) == serial and (shared := self._shared(who, origin)):
                    yield Struct(TAKEN, (t.plain(event.term.args[0]), shared)), guard

    def _ascriptions(self, context: Context, step: Transition) -> _Facts:
        """Who knows a watched fluent by a belief that the step brings, unless its origins already show that."""
        for guard, belief in _new_beliefs(context, step) if self._asking else ():
            known, counts = _knower(context, belief)
            origin, is_own = provenance.of_fluent(belief.args[-1]), known is context.theory.agent
            was_sent = any_of([g for each, g in provenance.origins_of(belief) if each is origin and is_own])
            yield t.plain_struct(Struct(_ASCRIBED, (known, belief.args[-1]))), unless(both(guard, counts), was_sent)

    def _own_mark_told(self, context: Context, event: Event | None) -> _Facts:
        """An agent with no role may echo even a constant, and puts no mark on it as a role would."""
        name = context.theory.agent
        is_traced = self._traces_senders and self._names.index(name) not in self.testers
        if is_traced and event and event.kind == "send" and event.term.args[2:]:
            yield Struct(TOLD, (t.plain(event.term.args[1]), provenance.of_sender(name))), True

    def echoes(self, who: int, party: Party, message: Struct) -> Iterator[tuple[Term, Guard]]:
        """Each value in a travelling message that the party takes to be `fresh`, where it derives from one it sent.

        A peer may have an input or a secret that the party has told, and yet not have it from the party.
        """
        context = party.machine.context
        told = [(fact.args[1], guard) for fact, guard in party.point.store.family((TOLD, None))]
        ours = [
            (self._shared(who, o), guard) for o, guard in told if isinstance(o, Struct) and o.name in (GIVEN, FLUENT)
        ]
        ours.append((provenance.of_sender(party.name), True))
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
            pairs = product(provenance.origins_of(value), ours)
            derives = any_of([all_of([g, h, _overlap(context, a, b)]) for (a, g), (b, h) in pairs if b])
            if (echoed := both(fits, derives)) is not False:
                yield value, echoed

    def ascribes_openly(self, context: Context) -> bool:
        """Whether a first belief with a variable says that someone knows a watched fluent. No store holds that."""
        facts = [fact for group in context.defaults.values() for _, fact, _ in group]
        return bool(self._asking) and any(_knower(context, fact)[1] is not False for fact in facts)


def _own_history(role: Problem) -> TrackedHistory:
    return TrackedHistory(role.theory, role.query, role.plan.conditions() if role.plan else ())


def _serial_of(origin: Struct) -> Term:
    """What tells the event in which a reception began from the party's other events."""
    name = origin.args[0] if origin.name == RECEPTION else origin
    while isinstance(name, Struct) and not name.name:
        name = name.args[0]
    return name


def _new_beliefs(context: Context, step: Transition) -> list[tuple[Guard, Struct]]:
    """Those that a step gains or, if they are about another agent, no longer rules out."""
    if step.event:
        return [(c.guard, c.literal.fact) for c in step.changes if c.sure or c.literal.subject[1:]]
    first = list(step.point.store)
    lapses = [(g, fact.args) for key in context.secrets for fact, g in step.point.store.family((LAPSED, key))]
    return [(g, fact) for fact, g in first if is_belief(fact)] + [(g, Struct("B+", args)) for g, args in lapses]


def _knower(context: Context, belief: Struct) -> tuple[Term, Guard]:
    """Who knows a watched fluent by this belief of a party, and when. A party does not learn its own secret."""
    *agents, fluent = t.plain_struct(belief).args
    is_watched = isinstance(fluent, Struct) and context.watches(fluent.key)
    if agents:
        return agents[0], is_watched and belief.name in ("B+", "B-")
    is_own = is_watched and context.is_secret(context.resolve(fluent, with_fresh_constants(belief, {})))
    return context.theory.agent, unless(is_watched, is_own)


def ascribed(party: Party) -> Iterator[tuple[Term, Term, Guard]]:
    """Each agent and watched fluent that it knows by the party's beliefs alone, as with `hint causes B[spy] ill`."""
    return ((fact.args[0], fact.args[1], guard) for fact, guard in _facts(party.point.store, _ASCRIBED))


def _facts(store: Store, name: str) -> _Facts:
    buckets = [bucket for (kind, _), bucket in store.buckets.items() if kind == name]
    return (entry for bucket in buckets for entry in bucket.facts.items())


def first_with_input(roles: Sequence[Problem], who: int, name: str) -> int:
    """The first of the roles for which this input of a party is one and the same, as their system declares it."""
    system = roles[who].theory.system
    if not system or name not in system.common_inputs:
        return who
    texts = [role.theory.system and role.theory.system.span.source.text for role in roles]
    return texts.index(system.span.source.text)


def _overlap(context: Context, a: Struct, b: Struct) -> Guard:
    """Whether one origin is the other, or a part of it. To be some item of a list is not yet to share a field."""
    if a.name != b.name or provenance.EACH in (a.args[-1], b.args[-1]):
        return False
    return all_of([context.unify(x, y, {}) for x, y in zip(a.args, b.args, strict=False)])


def _marked(context: Context, term: Term, held: Sequence[tuple[Guard, Struct, bool]]) -> Term:
    """What a receiver takes out of a watched fluent, or looks up by it, derives from it, though it is a constant."""
    bare = t.peel(term)
    if is_unknown(bare) and information_flow.literals_in(context, bare):
        raise Undecided("a role sends another a list or a map of unknown length that may hold a secret; fix its length")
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
        known_by = dict(provenance.identity(term))
        own = provenance.union([(o, both(guard, known_by.get(o, False))) for o, guard in term.via])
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

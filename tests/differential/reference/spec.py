"""A theory's statements as tuples, with the inputs' values put in."""

from planner.model.logic import terms as t
from tests.differential.reference.terms import Value, convert, fill, inside, key, matches, renamed, variables

STRANGER = ("someone_else",)


class Spec:
    def __init__(self, theory, query, inputs, domains):
        self.me, self.messages, self.domains = convert(theory.agent), theory.messages, domains
        self.inputs = {
            (t.INPUT, name): Value(convert(value), frozenset({("input", name)}), frozenset())
            for name, value in inputs.items()
        }
        self.read_so_far = []
        self.rules = self.laws(theory.rules, lambda rule: [rule.condition])
        self.possible = self.laws(theory.possible, lambda law: [law.condition])
        self.procedures = self.laws(theory.procedures, lambda clause: [clause.body])
        self.effects = self.laws(theory.effects, lambda law: [law.sure, law.condition, *law.beliefs])
        self.senses = self.laws(theory.senses, lambda law: law.outcomes)
        self.expects = self.laws(theory.expects, lambda law: law.replies)
        self.told = self.laws(theory.told, lambda rule: [rule.condition])
        self.tell = self.laws(theory.tell, lambda rule: [rule.condition])
        self.initially = [self.read(law.condition, *law.beliefs) for law in theory.initially]
        self.secrets = self.read(*(secret.term for secret in theory.secrets))[1:]
        self.given = self.read(*(belief.term for belief in query.given))[1:]
        first = [*(belief for law in self.initially for belief in law[2:]), *self.given]
        self.unknown_to_others = {key(fluent) for belief in first for fluent in self.doubted(belief)}
        self.program = self.read(query.program)[1]
        claims = self.read(*(prop.condition for prop in query.properties))[1:]
        self.requirements = [claim for claim in claims if key(claim) == ("#unmet", 2)]
        self.functions = [convert(one.term) for group in theory.functions.values() for one in group]
        self.survey([part for statement in self.read_so_far for part in inside(statement)])

    def read(self, *nodes):
        self.read_so_far.append(fill(("#", *map(convert, nodes)), self.inputs))
        return self.read_so_far[-1]

    def laws(self, groups, parts):
        return {name: [self.read(law.head, *parts(law)) for law in group] for name, group in groups.items()}

    def survey(self, terms):
        """Only so that loops come back to a state: the record of the past leaves out what nothing asks about."""
        asked = [term[2] for term in terms if key(term) == ("#learns", 2)]
        self.tells_receptions_apart = any(variables(subject) and not self.is_secret(subject) for subject in asked)
        self.fluents_asked = {key(part) for term in (*asked, *self.secrets) for part in inside(term)}
        self.events_asked = {key(term[1]) for term in terms if key(term) == ("done", 1)}
        self.events_counted = {key(term[1]) for term in terms if key(term) == ("#occurred", 1)}
        atoms = {term for term in terms if isinstance(term, tuple) and len(term) == 1 and term[0][0] != "#"}
        self.universe = [STRANGER, *atoms, *{term for term in terms if type(term) is int}]
        speakers = [term[1:3] for term in terms if key(term) in self.messages and isinstance(term, tuple)]
        thinkers = [term[1:2] for term in terms if isinstance(term, tuple) and term[0] in t.MODALS]
        self.agents = {STRANGER, *(agent for some in speakers + thinkers for agent in some if agent in atoms)}

    def doubted(self, belief, denied=False, doubts=False):
        """The fluent of a belief that says of another agent that it may not know."""
        if key(belief) == (t.DENIAL, 1):
            return self.doubted(belief[1], not denied, doubts)
        if isinstance(belief, tuple) and belief[0] in t.MODALS:
            is_weak = belief[0] in (t.UNSURE, t.BELIEVES if denied else t.POSSIBLE)
            return self.doubted(belief[2], denied, doubts or (is_weak and belief[1] != self.me))
        return [belief] if doubts and isinstance(belief, tuple) and belief[0] != "done" else []

    def is_source(self, fluent):
        return self.is_secret(fluent) or key(fluent) in self.unknown_to_others

    def is_secret(self, fluent):
        return isinstance(fluent, tuple) and any(matches(renamed(secret), fluent) for secret in self.secrets)

"""Keeps inputs and secrets out of printed text that has no origins to mask it by.

Events are masked by their origins. Of a message that was not taken, or of a function's own words, nothing is known, so
they are left out wherever there is anything to hide. `scrub` is a last net, for an input that a `fresh` value echoes.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import takewhile

from planner.importers.arazzo import binding_of
from planner.importers.arazzo.markers import BINDING_PREFIX
from planner.importers.services import services_of
from planner.model.ast.theory import Theory
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Struct, Term, quote, show
from planner.model.semantics import provenance
from planner.model.semantics.masking import SHORTEST_INSIDE, SecretPlaces, ShortInputs, spelling, with_marks
from planner.model.step.events import Event

# A shorter value turns up by chance, and masking it there would give it away. `ShortInputs` has those.
_SHORTEST_MASKED = 6
_TEXT = Struct("<text>")
_FURTHER_FIELDS = {"…": Struct("…")}


class Mask:
    def __init__(self, theory: Theory, inputs: Mapping[str, Term], secret_places: SecretPlaces) -> None:
        self.of_workflow = binding_of(theory) is not None
        values = [(name, part) for name, value in inputs.items() for part in t.subterms(value)]
        self._has_services = self.of_workflow or bool(services_of(theory))
        self._theory, self._open = theory, not (inputs or secret_places or self._has_services)
        self.secret_places = secret_places
        self._choices = {item for declared in theory.inputs.values() for item in declared.type.members or ()}
        if self.of_workflow:
            from planner.runtime.core.arazzo_redaction import scalars

            values = scalars(inputs)
        spelt = {
            quote(v)[1:-1] if isinstance(v, str) else str(v): f"${name}"
            for name, v in values
            if isinstance(v, int | Fixed | str)
        }
        # A workflow's binding is not shown anywhere, and has the credentials that are written into the workflow.
        lines = [line for source in theory.sources for line in source.text.split("\n")]
        self._written = written = "\n".join([line for line in lines if not line.startswith(BINDING_PREFIX)])
        # The same goes for a value that the spec itself spells out.
        self._names = {v: name for v, name in spelt.items() if len(v) >= _SHORTEST_MASKED and v not in written}
        self._values = re.compile("|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))
        self.short_inputs = ShortInputs(self._unscrubbed(values) if "fresh" in written else ())

    def _unscrubbed(self, values: Sequence[tuple[str, Term]]) -> Iterator[tuple[str, str]]:
        shortest = SHORTEST_INSIDE if self.of_workflow else 1  # an output must not be lost because it too is 1
        for name, value in values:
            spelt = spelling(value) or ""
            if self.of_workflow and spelt in ("json", "bytes"):  # `to_text` marks values with these words
                continue
            if isinstance(value, Struct) or shortest <= len(spelt) < _SHORTEST_MASKED:
                yield name, spelt

    def scrub(self, text: str) -> str:
        """A value that the spec calls `fresh` may be an echo all the same."""
        return self._values.sub(lambda found: self._names[found[0]], text) if self._names else text

    def event(self, event: Event) -> str:
        return self.scrub(Mask.discreet(event, [self]).text())

    def term(self, term: Term) -> str:
        """A step or a pattern with its origins, showing no more than the trace would."""
        return self.event(Event("action", term)) if isinstance(term, Struct) else self.scrub(show(term))

    @staticmethod
    def discreet(event: Event, masks: Sequence["Mask"]) -> Event:
        """Responses hold tokens, and the keys of a map may be anything. What a spec spells out is no secret."""
        hides_texts = any(mask._has_services for mask in masks)
        if not hides_texts and (all(mask._open for mask in masks) or not any(mask._theory.has_json for mask in masks)):
            return event
        shown = partial(_discreet, [mask._written for mask in masks], hides_texts)
        term = shown(event.term)
        assert isinstance(term, Struct)
        return event._replace(term=term, outcome=event.outcome and shown(event.outcome))

    def message(self, message: Term) -> str:
        """One that the plan has not taken, so that nothing is known of where its parts come from."""
        if self._open:
            return _short(show(message))
        if not isinstance(message, Struct) or message.key not in self._theory.messages:
            return "a message of a kind that the spec does not declare"
        parties = [self.agent(party) for party in message.args[:2]]
        return self.scrub(f"{message.name}({', '.join(parties + ['…'] * (len(message.args) > 2))})")

    def agent(self, agent: Term) -> str:
        """A name with arguments, such as `account($number)`, may hold an input, and a listed name may be one."""
        is_plain = isinstance(agent, Struct) and not agent.args and agent not in self._choices
        return show(agent) if self._open or is_plain else "…"

    def outcome(self, outcome: Term, action: Term) -> str:
        return _short(show(t.plain(outcome))) if self._is_open_about(action) else "the outcome"

    def remark(self, text: str, about: Term = t.NIL) -> str:
        """A peer's or a library's own words about a step, to end a sentence with."""
        return f": {_short(quote(text)[1:-1])}" if text and self._is_open_about(about) else ""

    def _is_open_about(self, step: Term) -> bool:
        """In a society, an agent with nothing of its own to hide may be given another's secret."""
        return self._open and not any(map(t.is_masked, t.subterms(step)))


def _discreet(specs: Sequence[str], hides_texts: bool, term: Term) -> Term:
    value = t.peel(term)
    if t.is_masked(term):
        return _with_fields_named(specs, term)
    if not isinstance(value, Struct | str):
        return term
    if isinstance(value, str):
        return _TEXT if hides_texts and not any(quote(value) in spec for spec in specs) else term
    parts = Struct(value.name, tuple([_discreet(specs, hides_texts, part) for part in provenance.arguments(term)]))
    if not t.is_record(parts):
        return parts
    fields = records.fields_of(parts)
    named = {name: part for name, part in fields.items() if any(name in _words(s) or quote(name) in s for s in specs)}
    return parts if len(named) == len(fields) else records.record(named | _FURTHER_FIELDS)


def _with_fields_named(specs: Sequence[str], term: Term) -> Term:
    """Tells apart the fields of a list's items, as in `$order.items[].sku`, as far as a spec spells them out."""

    def is_spelt(step: str) -> bool:
        return step == provenance.EACH or any(step[1:] in _words(spec) for spec in specs)

    paths = dict.fromkeys(t.mask_paths(term))
    longest = [path for path in paths if not any(other[: len(path)] == path != other for other in paths)]
    labels = ["".join([path[0], *takewhile(is_spelt, path[1:])]).removesuffix(provenance.EACH) for path in longest]
    return with_marks(term, [(label,) for label in labels]) if any(path[2:] for path in paths) else term


@lru_cache(maxsize=16)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))


def _short(text: str) -> str:
    return text if len(text) <= 300 else text[:300] + "…"

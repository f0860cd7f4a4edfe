"""Decides which values of a workflow's responses may echo what their service was sent.

A field may echo if it is a whole body, an object or a list, or if it is named like something that its service is sent
in any step. A field that is sent on, and that the description leaves out, may be an object unless its name suggests a
scalar. Any other field is `fresh`, which is an assumption and not a fact: each verdict lists it. The user's
overrides come first.

To send a service its own fresh value tells it nothing, so that name does not count. Whether a value is fresh thus
depends on others, and the set of echoing values is a least fixpoint.
"""

from collections.abc import Iterable, Sequence

from planner.importers.arazzo.codegen.operands import ResponseValue
from planner.importers.arazzo.codegen.procedures import LoweredCall, LoweredWorkflow
from planner.importers.arazzo.document.catalog import Service
from planner.importers.arazzo.echoes.overrides import Overrides
from planner.importers.arazzo.echoes.sent_names import Origin, sent_names
from planner.importers.arazzo.ir.expr import STATUS, Expr, is_within, response_fields
from planner.importers.openapi.name_words import Words, words
from planner.importers.openapi.pointers import Path
from planner.importers.openapi.similar_names import is_like, suggests_a_scalar
from planner.model.graphs import reachable


class Echoes:
    """For workflows that may run together, and so may hear back what another of them sent."""

    def __init__(self, workflows: Sequence[LoweredWorkflow], overrides: Overrides) -> None:
        self._overrides = overrides
        self._sent: dict[Service, dict[Origin, set[Words]]] = {}
        self._read: list[tuple[ResponseValue, LoweredCall]] = []
        for lowering in workflows:
            for call in lowering.calls.values():
                sent = self._sent.setdefault(call.site.service, {})
                for origin, names in sent_names(lowering, call):
                    sent.setdefault(origin, set()).update(names)
                self._read += [(value, call) for value in (*call.received, *call.criteria)]
        self._handed_on = {origin for sent in self._sent.values() for origin in sent}
        self.values: set[ResponseValue] = set()
        while found := self._further():
            self.values |= found

    def within(self, origins: Iterable[Origin]) -> list[Origin]:
        """These, and all that an echo among them may hold."""
        return reachable(
            origins, lambda x: self._sent[x.site.service] if isinstance(x, ResponseValue) and x in self.values else ()
        )

    def tested_by(self, lowering: LoweredWorkflow) -> list[Origin]:
        """What the workflow's criteria may read by way of an echo. To the spec, a reply is a free choice."""
        criteria = [value for call in lowering.calls.values() for value in call.criteria]
        tested = [*criteria, *lowering.origins_of(lowering.test_operands)]
        return self.within(
            [x for x in tested if isinstance(x, ResponseValue) and x in self.values and x.value.op != "status"]
        )

    def _further(self) -> set[ResponseValue]:
        names = {service: self._names_told(service) for service in self._sent}
        return {
            value
            for value, call in self._read
            if value not in self.values
            and any(
                self._may_echo(value, call, field, names[call.site.service]) for field in response_fields(value.value)
            )
        }

    def _names_told(self, service: Service) -> set[Words]:
        def is_news(origin: Origin) -> bool:
            return not isinstance(origin, ResponseValue) or origin.site.service is not service or origin in self.values

        return {name for origin, names in self._sent[service].items() if is_news(origin) for name in names}

    def _may_echo(self, value: ResponseValue, call: LoweredCall, field: Path, told: set[Words]) -> bool:
        if (said := self._overrides.echoes(call.site, field)) is not None:
            return said
        if field == STATUS.data[1:]:
            return False
        if value in self._handed_on and (_is_of_unknown_kind(call, field) or _is_searched(value.value, field)):
            return True
        return _may_be_compound(call, field) or any(is_like(name, sent) for name in _names(field) for sent in told)


def _is_of_unknown_kind(call: LoweredCall, field: Path) -> bool:
    if field[:1] != ("body",) or call.site.operation.response_body.at(field[1:]).is_described:
        return False
    return not suggests_a_scalar(words(field[-1:]))


def _is_searched(value: Expr, field: Path) -> bool:
    """A JSONPath query finds something only inside an object or a list."""
    return any(part.op == "select" and field in response_fields(part.parts[0]) for part in value.inside())


def _may_be_compound(call: LoweredCall, field: Path) -> bool:
    if len(field) < 2:
        return True
    is_read_inside = any(other != field and is_within(other, field) for other in call.fields)
    return is_read_inside or (field[0] == "body" and call.site.operation.response_body.at(field[1:]).may_be_compound)


def _names(field: Path) -> set[Words]:
    keys = [key for key in field[1:] if not key.isdigit()]
    return {words(keys), words(keys[-2:]), words(keys[-1:])}

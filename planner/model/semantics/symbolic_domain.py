"""What the step function needs from a proof, where values are unknown. A real run needs none of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NoReturn, TypeAlias

from planner.model.ast.theory import Aggregate, Condition
from planner.model.diagnostics import Span, Undecided
from planner.model.logic.formulas import Guard, Sum, Symbol
from planner.model.logic.places import Place
from planner.model.logic.terms import Key, Struct, Term, Type, Unknown
from planner.model.semantics.solutions import Env, Solutions
from planner.model.semantics.store import Family, Store

# Shapes that an untyped value can be asked to take, beside a type, or a functor and its arity.
A_NUMBER: Key = ("number ", 0)
A_BELIEF: Key = ("belief ", 0)
A_CONTAINER: Key = ("container ", 0)
A_FIELD = "field "  # begins the name of one that the tail of a record is asked for
Shape: TypeAlias = Key | Type
Instances: TypeAlias = tuple[Term, Guard, tuple[Symbol, ...]]


class DataDomain:
    """The parts of lists, maps and texts that are not known. Not every kind of proof can have them."""

    def _refuse(self) -> NoReturn:
        raise Undecided("this kind of check cannot look into a list, a map or a text that it does not know")

    def place(self, size: Sum) -> Place:
        """A new variable."""
        self._refuse()

    def size(self, container: Unknown) -> Sum:
        self._refuse()

    def item(self, container: Unknown, place: Sum) -> Term:
        self._refuse()

    def find(self, container: Unknown, key: Sum) -> tuple[Guard, Sum]:
        """Whether a map has a key, and at which place."""
        self._refuse()

    def key(self, container: Unknown, place: Sum) -> tuple[Guard, Term]:
        """Whether a place of a map is the one that `find` gives for its key, and that key."""
        self._refuse()

    def rest(self, items: Unknown, start: Sum) -> Sum:
        """The code of a list's suffix."""
        self._refuse()

    def note_unlike(self, first: Term, second: Term) -> None:
        """Notes that values of two types are compared by their codes, which can be equal where the values cannot."""

    def joined(self, first: Sum, second: Sum) -> Sum:
        self._refuse()

    def starts_with(self, text: Sum, prefix: Sum) -> Guard:
        self._refuse()


class SymbolicDomain:
    """The interface that `planner.symbolic` implements."""

    data = DataDomain()
    has_arithmetic = True  # whether a number may be unknown
    ends_ranges = False  # whether a loop over a range stops where the types of its ends leave no further item
    takes_silent_rounds = False  # whether it goes on from the continuations that an expansion has `paused`

    def check_time(self) -> None:
        """Raises Undecided if the proof's time is up. A long series of silent steps asks this."""

    def code(self, constant: Struct | str) -> Sum:
        """The number that stands for an atom (below 0) or a text (0 or more)."""
        raise NotImplementedError

    def most(self, total: Sum) -> int | None:
        """A bound on a sum that follows from the types of the values in it."""
        raise NotImplementedError

    def truth_value(self, guard: Guard) -> Term:
        """An unknown that is `true` just where the guard holds."""
        raise NotImplementedError

    def note_shape(self, value: Unknown, shape: Shape) -> None:
        """Notes that it matters whether an untyped value has this shape.

        Its reception is then split into cases, so in the last pass a value that is still untyped has none of them.
        """
        raise NotImplementedError

    def summary_of(self, items: Term) -> Sum:
        """The code that a ground list has, to be compared with a summary's."""
        raise NotImplementedError

    def is_in_summary(self, item: Term, summary: Term) -> Guard:
        raise NotImplementedError

    def take_apart(self) -> NoReturn:
        """Gives up on summaries of lists, since something needs the items of one."""
        raise NotImplementedError

    def take_on_trust(self, value: Unknown, claim: str, span: Span | None) -> None:
        """Notes what a proof assumes of an untyped value, where to rule out the rest would need a type."""
        raise NotImplementedError

    def note_lookup(self, family: Family, modes: str) -> None:
        """Notes that a condition asks for beliefs of this kind."""

    def is_followed(self, message: Struct) -> Guard:
        """Whether the values of an incoming message are to be origins of their own."""
        return True

    def watch(self, fluent: Key) -> None:
        """Notes that `learns` asks about this fluent, so that the next pass follows it."""
        raise NotImplementedError

    def lookup_abstracted(
        self, store: Store, site: Condition | None, pattern: Struct, env: Env, binding: bool
    ) -> Solutions:
        """What may match among the facts that a loop has piled up. `site` is the test that asks.

        One solution may stand for many, by new `Context.variables`.
        """
        raise NotImplementedError

    def running_total(
        self, store: Store, aggregate: Aggregate, env: Env, is_kept: bool
    ) -> list[tuple[Guard, Term]] | None:
        """The cases of a `count` or a `sum`, or None to have its solutions listed. One that `is_kept` needs origins."""
        return None

    def update_totals(self, before: Store | None, store: Store, changed: Iterable[Struct]) -> None:
        """For a draft that is the first state, or differs from the one `before` in instances of what has `changed`."""

    def mark_unsupported(self, guard: Guard, reason: str) -> None:
        """Notes that where the guard holds, what is being read may come out wrong."""
        if guard is not False:
            raise Undecided(reason)

    def drop_abstracted(
        self,
        store: Store,
        fact: Struct,
        guard: Guard,
        variables: Sequence[Symbol],
        weaker: Sequence[str],
        spared: tuple[Term, ...] | None = None,
    ) -> None:
        """Takes a belief out of those that a loop has piled up, for all values of the variables that meet the guard.

        It leaves behind its forms with the `weaker` modes. If it has variables, its instance about `spared` stays.
        """
        raise NotImplementedError

    def choose(self, solutions: Solutions, variables: Sequence[Symbol], future: Term) -> Solutions:
        """The solutions with one value for each variable that `future` needs, by which they hold if by any."""
        raise NotImplementedError

    def instances(self, term: Term, guard: Guard, variables: Sequence[Symbol]) -> list[Instances]:
        """The same set of instances. Each group has variables of its own, which all occur in its term."""
        raise Undecided("a law has an effect for each item of a list of unknown length")

    def generalize(self, store: Store, variables: Sequence[Symbol]) -> None:
        """Makes each fact that holds one of the variables stand for all its instances."""
        raise NotImplementedError

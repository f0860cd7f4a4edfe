"""Giving origins to the values that the other side picks, in an incoming message or a sensed outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Guard, any_of
from planner.model.logic.terms import Origins, Struct, Term, Traced, Var
from planner.model.semantics import provenance

Pattern = tuple[Guard, Term]
"""What a continuation expected at one place, and the condition under which it takes the event."""


def receive(
    value: Term,
    patterns: Sequence[Pattern],
    echo: Callable[[], Origins],
    mark: Origins,
    name: Term | None,
    is_masking: bool,
) -> Term:
    """`value` with origins wherever a pattern left the choice open, or expected a value that had some.

    Each picked value derives from `mark` and, unless all patterns call it fresh, from `echo`. It is an origin of
    its own if the reception has a `name`. A fresh one still gets the masks of `echo` if the run `is_masking`: a proof
    takes `fresh` on trust, but what is printed cannot be taken back.
    """
    patterns = [(guard, pattern) for guard, pattern in patterns if t.flags_of(pattern) & (t.OPEN | t.PICKED | t.TRACED)]
    if not patterns:
        return value
    picks: list[Guard] = []
    unfresh: list[Guard] = []
    inner: list[Pattern] = []
    known: list[tuple[Guard, Traced]] = []
    for guard, pattern in patterns:
        pick = types.as_pick(pattern)
        if pick or isinstance(pattern, Var):
            picks.append(guard)
            unfresh.append(False if pick and pick.fresh else guard)
            pattern = pick.variable if pick else pattern
        if isinstance(pattern, Traced):
            known.append((guard, pattern))
        inner.append((guard, t.peel(pattern)))
    if isinstance(bare := t.peel(value), Struct) and bare.args:
        value = provenance.inherit(_receive_arguments(bare, inner, echo, mark, name, is_masking), value)
    for guard, old in known:
        value = provenance.trace(value, provenance.only_if(guard, old.own), provenance.only_if(guard, old.via))
    picked, echoes = any_of(picks), any_of(unfresh)
    if picked is False:
        return value
    own = provenance.only_if(picked, [] if name is None else [(Struct(provenance.RECEPTION, (name,)), True)])
    via = provenance.only_if(picked, mark) + (() if echoes is False else provenance.only_if(echoes, echo()))
    if is_masking and echoes is False:
        via += tuple([pair for pair in echo() if pair[0] is t.SECRET])
    return provenance.trace(value, own, via)


def _receive_arguments(
    value: Struct,
    patterns: list[Pattern],
    echo: Callable[[], Origins],
    mark: Origins,
    name: Term | None,
    is_masking: bool,
) -> Struct:
    alike = [(guard, p) for guard, p in patterns if isinstance(p, Struct) and p.key == value.key]
    args = [
        receive(
            arg,
            [(g, p.args[i]) for g, p in alike],
            echo,
            mark,
            None if name is None else Struct("", (name, i)),
            is_masking,
        )
        for i, arg in enumerate(value.args)
    ]
    return Struct(value.name, tuple(args))

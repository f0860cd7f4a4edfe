"""Terms and conditions in the language's own syntax."""

import json

from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Traced, Unknown, Var

_OPERATORS = {t.PLUS: ("+", 1), t.MINUS: ("-", 1), t.TIMES: ("*", 2), t.MODULO: ("mod", 2)}
_PREFIX = 3
GIVEN = "input "
"""The functor of an input's origin. Its argument is the input's name."""


def show(term: Term, *, reveal: bool = False) -> str:
    """An input shows as `$card`. What derives from one is masked, unless the values are the solver's own."""
    return _show(term, reveal, 0)


def inputs_behind(value: Traced) -> list[str]:
    return list(dict.fromkeys(f"${o.args[0]}" for o, _ in (*value.own, *value.via) if o.name == GIVEN))


def _show(term: Term, reveal: bool, level: int) -> str:
    if isinstance(term, Struct):
        return _show_struct(term, reveal, level)
    if isinstance(term, Traced):
        if len(term.own) == 1 and term.own[0][0].name == GIVEN:
            return f"${term.own[0][0].args[0]}"
        behind = [] if reveal else inputs_behind(term)
        return f"<from {', '.join(behind)}>" if behind else _show(term.value, reveal, level)
    if isinstance(term, str):
        return quote(term)
    return repr(term) if isinstance(term, Var | Unknown) else str(term)


def quote(text: str) -> str:
    """Escapes whatever a terminal would act on instead of showing."""
    quoted = json.dumps(text, ensure_ascii=False)
    return quoted if quoted.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in quoted)


def _show_struct(term: Struct, reveal: bool, level: int) -> str:
    name, args = term.name, term.args
    if name in _OPERATORS:
        sign, own = _OPERATORS[name]
        text = f"{_show(args[0], reveal, own)} {sign} {_show(args[1], reveal, own + 1)}"
        return f"({text})" if own < level else text
    if name == t.DENIAL:
        return "-" + _show(args[0], reveal, _PREFIX)
    if name in t.MODALS:
        return f"{name[0]}[{_show(args[0], reveal, 0)}] {_show(args[1], reveal, _PREFIX)}"
    if name == t.CONS:
        items, tail = t.split_list(term)
        rest = "" if tail is t.NIL else f" | {_show(tail, reveal, 0)}"
        return f"[{', '.join([_show(item, reveal, 0) for item in items])}{rest}]"
    if name == t.ANY_OTHER:
        return "_"
    if name == t.INPUT:
        return f"${args[0]}"
    shown = [_show(arg, reveal, 0) for arg in args]
    if name == t.RANGE:
        return "..".join(shown)
    if name == t.TYPED:
        return f"{shown[0]}: {'fresh ' if args[2] is t.TRUE else ''}{shown[1]}"
    return f"{'topic' if name == t.TOPIC else name}({', '.join(shown)})" if args else name

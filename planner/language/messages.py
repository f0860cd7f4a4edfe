"""Helpers for the wording of errors and warnings: quoting code, listing choices and suggesting a spelling."""

from collections.abc import Iterable

from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic.terms import Key, Term, show


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in sorted(known) if name != word}
    matches = get_close_matches(word.casefold()[:100], by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def one_typo_apart(a: str, b: str) -> bool:
    """One letter added, dropped, changed or swapped. `shop1` and `shop2`, or `plan_a` and `plan_b`, are meant."""
    a, b = sorted((a, b), key=len)
    at = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))
    if a == b or len(b) < 4 or b[at].isdigit() or (at == len(b) - 1 and b[at - 1] == "_"):
        return False
    if len(a) < len(b):
        return a[at:] == b[at + 1 :]
    swapped = a[at : at + 2] == b[at : at + 2][::-1] and a[at + 2 :] == b[at + 2 :]
    # Among short words, too many that are both meant differ in one letter.
    return swapped or (a[at + 1 :] == b[at + 1 :] and (len(a) > 5 or not (a[at] + b[at]).isascii()))


def suggest(word: str, known: Iterable[str]) -> str | None:
    match = closest(word, known)
    return f"did you mean `{match}`?" if match else None


def _excerpt(text: str) -> str:
    """A piece of a spec inside a message: short, and with nothing that a terminal would act on."""
    text = text if len(text) <= 120 else f"{text[:60]}…{text[-59:]}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def code(text: str) -> str:
    return f"`{_excerpt(text)}`"


def written(term: Term) -> str:
    try:
        return _excerpt(show(term))
    except RecursionError:
        return "…"


def shown(term: Term) -> str:
    return f"`{written(term)}`"


def arguments(count: int) -> str:
    return "1 argument" if count == 1 else f"{count or 'no'} arguments"


def either(choices: Iterable[str]) -> str:
    *rest, last = choices
    return f"{', '.join(rest)} or {last}" if rest else last


def pattern(key: Key) -> str:
    name, arity = key
    return f"{name}({', '.join('_' * arity)})" if arity else name


def other_arity(key: Key, known: Iterable[Key]) -> str | None:
    name, arity = key
    others = sorted({count for other, count in known if other == name and count != arity})
    if not others:
        return None
    counts = arguments(others[0]) if len(others) == 1 else f"{either(map(str, others))} arguments"
    return f"`{name}` has {counts} elsewhere, but {arguments(arity)} here"


def warning(message: str, span: Span, hint: str | None = None) -> Diagnostic:
    return Diagnostic(message, span, hint, "warning")

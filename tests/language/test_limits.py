"""Large and damaged specs get a theory or a plain error, and nothing else."""

import random
import re
from pathlib import Path

import pytest

from planner.language import assumptions, limits, load_text
from planner.language.syntax.lexer import scan
from planner.model.diagnostics import DylogError

SPECS = [path.read_text() for path in sorted((Path(__file__).parent.parent / "cases").glob("*/*.dylog"))]
JARGON = re.compile(r"__ANON|\$END|\b(NAME|VARIABLE|[LR]PAR|[LR]SQB|RELATION|MODAL)\b(?!\.`)|Token|Tree|object at|lark")
HEAD = "agent me. input n: int. message send(From, To, What). a(_) causes p. local a(_). "


def loads(text):
    theory = load_text(HEAD + text)
    return [assumptions(theory, query) for query in theory.queries.values()]


def repeated(template, count=3000, between=""):
    return between.join(template.format(i=i, next=i + 1) for i in range(count))


@pytest.mark.parametrize(
    "text",
    [
        f"query q: do send(self, b, [{repeated('x{i}', between=', ')}, $n]) never learns(b, $n).",
        f"query q: do {repeated('send(b, self, X{i}: int); a(X{i})', 1500, '; ')}.",
        f"query q: do {repeated('send(self, b, {i})', between=' | ')}.",
        f"query q: do a(1) never {repeated('p', between=' or ')}.",
        f"query q: do send(self, b, {repeated('{i}', between=' + ')}).",
        f"initially {repeated('B[a{i}] -', 2000)} p. query q: do skip.",
        repeated("s{i}(X) is a(X); s{next}(X).\n", 1500) + "s1500(_) is skip. query q: do s0($n).",
        repeated("r{i} :- r{next}.\n", 1500) + "r1500 :- p. query q: do skip never r0.",
    ],
    ids=["list", "sequence", "choice", "disjunction", "sum", "belief", "calls", "rules"],
)
def test_long_specs_load(text):
    assert len(loads(text)) == 1


@pytest.mark.parametrize(
    ("start", "opening", "middle", "closing"),
    [
        ("do a(", "f(", "$n", ")"),
        ("do a(", "[", "$n", "]"),
        ("do a(", "(", "$n", ")"),
        ("do (", "(", "a(1)", ")"),
        ("do (", "(a(1); ", "a(1)", ")"),
        ("do (", "if p then ", "a(1)", " end"),
        ("do skip never (", "not ", "p", ""),
        ("do skip never (", "p implies ", "p", ""),
    ],
)
def test_nesting_works_up_to_its_limit_and_is_refused_past_it(start, opening, middle, closing):
    def nested(depth):
        return f"query q: {start}{opening * depth}{middle}{closing * depth})."

    assert len(loads(nested(limits.NESTING - 5))) == 1
    with pytest.raises(DylogError, match="nested more than"):
        loads(nested(3000))


def test_endless_numbers_and_chains_are_refused():
    with pytest.raises(DylogError, match="digits"):
        loads(f"big({'9' * (limits.DIGITS + 1)}).")
    with pytest.raises(DylogError, match="digits"):
        loads(f"a(_) costs 0.{'9' * 5000}.")
    with pytest.raises(DylogError, match="chains more than"):
        loads(f"big([{repeated('1', limits.TERM_DEPTH, ',')}]).")


def damage(text, rng):
    """Cuts the text short, or drops, repeats, swaps or replaces a few of its tokens."""
    if rng.random() < 0.1:
        return text[: rng.randrange(len(text))]
    for _ in range(rng.choice((1, 1, 2, 3))):
        tokens = list(scan(text))
        target = rng.choice(tokens)
        donors = tokens if rng.random() < 0.5 else list(scan(rng.choice(SPECS)))
        alike = [token for token in donors if token.kind == target.kind] or donors
        odd = rng.choice(
            ["_", "X", "self", "[]", "0", '""', "$x", "-x", "done(_)", "done", "B[_] _", "_: int", "é", "\0"]
        )
        new = rng.choice(["", f"{target.text} " * 2, rng.choice(donors).text, rng.choice(alike).text, odd, odd])
        text = f"{text[: target.start]} {new} {text[target.end :]}"
    return text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_damaged_specs(seed):
    rng, refused = random.Random(seed), 0
    for _ in range(400):
        text = damage(rng.choice(SPECS), rng)
        try:
            theory = load_text(text)
            found = [*theory.warnings, *(a for query in theory.queries.values() for a in assumptions(theory, query))]
        except DylogError as error:
            found, refused = error.diagnostics, refused + 1
            assert found[0].span is not None, text
        for problem in found:
            assert not JARGON.search(str(problem)), text
            assert str(problem).isprintable(), text
    assert 200 < refused < 400

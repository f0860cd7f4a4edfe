import re

import pytest

from planner.editor.formatter import formatted
from planner.language.syntax.lexer import join_fields, scan
from planner.model.diagnostics import Source
from tests.paths import ROOT

SPECS = sorted([*ROOT.glob("specs/**/*.dylog"), *ROOT.glob("protocols/*.dylog")])


def fmt(text):
    return formatted(Source("spec", text))


def tokens(text):
    return [(lexeme.kind, lexeme.text) for lexeme in join_fields(scan(text))]


@pytest.mark.slow
def test_every_spec_keeps_its_tokens_and_comments_and_is_then_left_alone():
    assert len(SPECS) > 90
    for spec in SPECS:
        text = spec.read_text(encoding="utf-8")
        once = fmt(text)
        assert tokens(once) == tokens(text), spec
        assert "".join(once.split()) == "".join(text.split()), spec
        assert fmt(once) == once, spec
        assert fmt(re.sub(r"(?m)^ *", "\t ", text)) == once, spec


LAID_OUT = """\
% A system.
system s:
    never B[a] -p.

agent a.
    input n: {id?: int, tags: list of text}.  % trailing

    go([H | T], X) is
        (   m(b, self, P: -1..*); ?P.id[0] < -X;
            if count {p(_)} > sum {A : q(A)} then
                skip
                % before the end
            end
        |   after(2 hours)
        ).
    other is
          one
        | two.
    query q:
        do  go([], 1);
            other
        never p,
            not q(1) as "100%  sure".
% the last word
"""


def test_the_layout():
    crowded = re.sub(r"(?m)^ +", "", LAID_OUT).replace(", ", " ,").replace("; ", ";").replace("\n\n", "\n \n\n")
    assert fmt("\n\n" + crowded.replace("(   m", "(m").replace("  % t", "% t").rstrip()) == LAID_OUT


@pytest.mark.parametrize("text", ["", "% alone\n", 'p("😀", cafe\u0301).\n', "p(X) <- q(X).\nq(X) -> r(X).\n"])
def test_what_needs_no_change(text):
    assert fmt(text) == text

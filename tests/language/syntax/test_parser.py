from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planner.language import limits, load_text, parse_condition, parse_term
from planner.model.ast import theory as n
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Var, show

ME = Struct("me")
A, B, C = Struct("a"), Struct("b"), Struct("c")
KEYWORDS = """agent use input initially secret assumable message names local chance query given do expects possible
causes may cause senses is costs if then else end while for in skip goal always never sometimes hides from except
terminates minimize cost implies or and not mod fresh"""


def shape(node):
    if isinstance(node, n.Holds | n.Step):
        return show(node.term)
    if isinstance(node, n.Not | n.Test):
        return type(node).__name__, shape(node.condition)
    if isinstance(node, n.Compare | n.Flow):
        return type(node).__name__
    return type(node).__name__, *map(shape, node.conditions if isinstance(node, n.And | n.Or) else n.children(node))


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("self", ME),
        ("-5", -5),
        ("-(-a)", A),
        ("$card", Struct(t.INPUT, ("card",))),
        ("topic(-a)", Struct(t.TOPIC, (t.deny(A),))),
        ("[a, b | Rest]", t.make_list([A, B], Var("Rest"))),
        ("1 - 2 - 3", Struct(t.MINUS, (Struct(t.MINUS, (1, 2)), 3))),
        ("1 + 2 * 3 mod 4", Struct(t.PLUS, (1, Struct(t.MODULO, (Struct(t.TIMES, (2, 3)), 4))))),
        ("-B[a] M[self] -c", t.deny(Struct(t.BELIEVES, (A, Struct(t.POSSIBLE, (ME, t.deny(C))))))),
        ("f(B, M, U)", Struct("f", (Var("B"), Var("M"), Var("U")))),
        ("T: fresh text", Struct(t.TYPED, (Var("T"), Struct("text"), t.TRUE))),
        ("P: -1..N", Struct(t.TYPED, (Var("P"), Struct(t.RANGE, (-1, Var("N"))), t.FALSE))),
        (r'"a\n\"\u00e9\ud83d\ude00 % ."', 'a\n"é😀 % .'),
        ("映画(हिन्दी, Фильм)", Struct("映画", (Struct("हिन्दी"), Var("Фильм")))),
        ("cafe\u0301", Struct("caf\u00e9")),
        ("9" * limits.DIGITS, int("9" * limits.DIGITS)),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_terms(text, term):
    assert parse_term(text, ME) == term


def test_each_blank_is_its_own_variable():
    first, second = parse_term("f(_, _)", ME).args
    assert first is not second
    assert min(first.index, second.index) >= 1


def compounds(inner):
    argument = inner | st.builds(
        lambda sort, fresh: Struct(t.TYPED, (Var("P"), sort, fresh)),
        st.sampled_from([Struct("int"), t.make_list([A, 1])]) | st.builds(lambda *b: Struct(t.RANGE, b), inner, inner),
        st.sampled_from([t.TRUE, t.FALSE]),
    )
    binary = st.sampled_from([t.PLUS, t.MINUS, t.TIMES, t.MODULO, *t.MODALS])
    return st.one_of(
        st.builds(Struct, st.sampled_from(KEYWORDS.split()), st.lists(argument, max_size=3).map(tuple)),
        st.builds(Struct, binary, st.tuples(inner, inner)),
        st.builds(t.deny, inner),
        st.builds(t.make_list, st.lists(argument, max_size=3), st.sampled_from([t.NIL, Var("Rest")])),
    )


LEAVES = st.integers() | st.text(max_size=5) | st.sampled_from([A, Var("B"), Struct(t.INPUT, ("in",)), Struct("水")])


@pytest.mark.slow
@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.recursive(LEAVES, compounds, max_leaves=8))
def test_a_printed_term_reads_back(term):
    assert parse_term(show(term), ME) == term


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a or b, not c", ("Or", "a", ("And", "b", ("Not", "c")))),
        ("not(a) and (b or c)", ("And", ("Not", "a"), ("Or", "b", "c"))),
        ("a, b implies c", ("Not", ("And", ("And", "a", "b"), ("Not", "c")))),
        ("a implies b implies c", ("Not", ("And", "a", ("Not", ("Not", ("And", "b", ("Not", "c"))))))),
        ("(1 + X) * 2 <= 4, learns(a, b)", ("And", "Compare", "Flow")),
    ],
)
def test_conditions(text, expected):
    assert shape(parse_condition(text, ME)) == expected


def test_programs():
    theory = load_text("agent me. local a, b. query q: do a; ?p, q; b | if p then (a | skip) end.")
    expected = "Choice", ("Seq", "a", ("Test", ("And", "p", "q")), "b"), ("If", ("Choice", "a", ("Seq",)), ("Seq",))
    assert shape(theory.query().program) == expected


@pytest.mark.parametrize("word", sorted(set(KEYWORDS.split()) - {"if", "while", "not"}))
def test_a_keyword_with_arguments_is_an_ordinary_name(word):
    theory = load_text(f"agent me. {word}(x) causes {word}(y). query {word}: do {word}(x) goal {word}(y).")
    assert theory.query(word).program.term is Struct(word, (Struct("x"),))


def test_statements():
    theory = load_text("""
        agent me. input n: 0..9. secret pin(_). message ask(From, To, F, G) names G.
        look senses sunny. look costs 0.5. chance -sunny is 0.25. rich :- sunny. vip :- rich. big :- $n > 3. one(1).
        query q: given sunny do look; ask(self, shop, 1, 2)
            never  -sunny, % why not
                "a  %" = "b"
            hides $n from [shop] except $n > 3
            minimize cost.""")
    assert theory.messages["ask", 4].named == (3,)
    assert list(map(show, theory.senses["look", 0][0].outcomes)) == ["sunny", "-sunny"]
    assert (theory.costs[0].amount, theory.chances[0].chance) == (Fraction(1, 2), Fraction(1, 4))
    assert theory.private == {("rich", 0), ("vip", 0), ("big", 0)}
    query = theory.query()
    texts = ["finishes", 'never -sunny, "a  %" = "b"', "hides $n from [shop] except $n > 3"]
    assert [p.text for p in query.properties] == texts
    assert (query.properties[2].observers, query.minimize_cost) == ((Struct("shop"),), True)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("▸mesage ask(From, To).", "did you mean `message`"),
        ("▸action keep(P, T).", "an action needs no declaration"),
        ("▸action wave.", "an action needs no declaration"),
        ("▸action sense(Door).", "an action needs no declaration"),
        ("action ▸cause b.", "did you mean `causes`"),
        ("a ▸cause b.", "did you mean `causes`"),
        ("query q: do skip ▸nevr x.", "did you mean `never`"),
        ("a causes b▸\nquery q: do a.", "no full stop"),
        ("a causes b▸", "no full stop"),
        ("query q: do skip. ▸goal x.", "outside a query"),
        ("query q: do skip▸; goal x.", "remove the `;`"),
        ("query q: do skip goal a▸, never b.", "remove the `,`"),
        ("p is if a then skip▸; end.", "remove the `;`"),
        ("p is\n  skip▸\n  skip.", "`;` is missing"),
        ("p is skip▸, skip.", "separated by `;`"),
        ("query q: do ▸if a then skip goal b.", "no `end`"),
        ("p is ▸(skip; skip.", "no `)`"),
        ("p(▸[x, y).", "no `]`"),
        ("p is if a ▸skip end.", "`then`"),
        ("query q ▸do skip.", "expected `:`"),
        ("query ▸Q: do skip.", "small letter"),
        ("p is▸", "a step should follow"),
        ("p(▸'x').", "double quotes"),
        ("p(▸\u201cx\u201d).", "double quotes"),
        ('p(▸"x).', "no closing quote"),
        (r'p(▸"\q").', "stands for no character"),
        (r'p(▸"\ud800").', "stands for no character"),
        ("p(▸2025-02-30T10:00Z).", "no such time"),
        ("p(▸3x).", "neither a number nor a name"),
        ("p(▸).", "without brackets"),
        ("p is skip▸\uff1b skip.", "plain `;`"),
        ("p(a▸\u200bb).", "zero width space"),
        ("p(▸\x1b).", "`\\x1b`"),
        ("p :- 1 < X ▸< 3.", "two values at a time"),
        ("p :- X ▸== 1.", "write `=`"),
        ("p :- B[a] not ▸x.", "write `-`"),
        ("p :- B[a] (▸x, y).", "is a condition"),
        ("p ▸if q.", ":-"),
        ("▸# note", "`%`"),
        ("▸-rain.", "initially"),
        ("input ▸$x: int.", "without the `$`"),
        ("input x: ▸integer.", "did you mean `int`"),
        ("use ▸shop.dylog.", '`use "shop.dylog".`'),
    ],
)
def test_syntax_errors(expect, spec, words):
    expect("error", spec, words)


def test_errors_come_several_at_a_time(diagnose):
    found = diagnose("a causes .\nb causes c\nquery q: do (a.\ngood(1).\ninput x: real.\np is 1.")
    assert [d.span.line for d in found] == [2, 3, 4, 6, 7]


def test_errors_stop_at_the_limit(diagnose):
    found = diagnose("a causes .\n" * 1000)
    assert len(found) == limits.ERRORS + 1
    assert "more errors" in found[-1].message


@pytest.mark.parametrize("text", ["", "f(", "a b", "a.", "a, b", "X:", "\n", ":-"])
def test_a_broken_term_names_its_source(text):
    with pytest.raises(DylogError, match=r"^replies\.txt:1:"):
        parse_term(text, ME, "replies.txt")

import json

import pytest

from planner.language import load, load_text
from planner.model.diagnostics import DylogError
from tests.paths import CASES

FOUND_WHILE_STEPPING = ("contradictory_effects", "inconsistent_beliefs")
CARD = "input card: text. query q: do send(self, shop, $card) "


@pytest.mark.parametrize(
    "spec",
    [p for p in sorted(CASES.glob("errors/*.dylog")) if p.stem not in FOUND_WHILE_STEPPING],
    ids=lambda p: p.stem,
)
def test_error_cases(spec):
    wanted = json.loads(spec.with_suffix(".json").read_text())["error"]
    with pytest.raises(DylogError) as caught:
        load(str(spec))
    (found,) = caught.value.diagnostics
    assert found.span.line in wanted["lines"]
    assert all(word in str(found).split(": error: ")[1] for word in wanted["mentions"])


DECLARATIONS = [
    ("▸agent you.", "second `agent`"),
    ("input x: int. ▸input x: bool.", "declared twice"),
    ("query q: do skip. ▸query q: do skip.", "two queries"),
    ("message ▸hi(From).", "sender and a receiver"),
    ("message hi(▸self, To).", "variable of its own"),
    ("message hi(A, ▸A).", "variable of its own"),
    ("message hi(From, To, X) names ▸Y.", "not an argument"),
    ("▸message send(From, To, X) names X.", "different `names`"),
    ("chance send(a, self, x) is ▸1.5.", "from 0 to 1"),
    ("chance send(a, self, x) is ▸-1.", "from 0 to 1"),
    ("▸chance sent(a, self, x) is 0.5.", "did you mean `send`"),
    ("▸chance send(self, a, x) is 0.5.", "only a message to `self`"),
    ("walk possible. ▸wlak costs 1.", "did you mean `walk`"),
    ("walk possible. ▸walk costs -1.", "negative"),
    ("walk possible. walk costs ▸lots.", "needs numbers"),
]
STEPS = [
    ("p is ▸send(self, a).", "declared as `send(From, To, What)`"),
    ("p is ▸greet(self, bob).", "`message greet(From, To).`"),
    ("initially ready. p is ▸ready.", "`?ready`"),
    ("query q: do skip; ▸terminates.", "remove the `;`"),
    ("▸send(self, _, _) is skip.", "both a procedure and a message"),
    ("p is skip. ▸p causes x.", "both a procedure and an action"),
    ("▸after(_) is skip.", "built in"),
    ("▸done(a).", "built in"),
    ("p is ▸send(a, b, c).", "neither from `self` nor to `self`"),
    ("▸send(a, b, c) causes x.", "neither from `self` nor to `self`"),
    ("p is ▸send(self, me, c).", "from `self` to `self`"),
    ("▸send(_, self, _) possible.", "always possible"),
    ("▸send(self, _, _) senses x.", "only an action senses"),
    ("local ▸send(_, _, _).", "cannot be `local`"),
    ("send(self, a, x) expects ▸sned(a, self, y).", "did you mean `send`"),
    ("send(self, a, x) expects send(a, self, y) | ▸hi(a, self).", "`message hi(From, To).`"),
    ("message hi(A, B). send(self, a, x) expects ▸hi(self, a).", "we send it"),
]
BELIEFS = [
    ("▸initially -U[a] x.", "under `-`"),
    ("▸initially M[b] B[c] U[a] x.", "under `M`"),
    ("p is ▸send(self, a, U[b] U[c] x).", "under `U`"),
    ("▸initially B[[a, b]] x.", "one agent"),
    ("initially ▸a -b.", "put a comma"),
    ("▸initially 3.", "not a belief"),
    ('p :- ▸"yes".', "not a condition"),
    ("d. initially ▸d.", "defined by facts or rules"),
    ("d. a causes B[b] -▸d.", "defined by facts or rules"),
    ("d. a senses ▸d.", "defined by facts or rules"),
    ("d. secret ▸d.", "defined by facts or rules"),
    ("d. query q: given ▸d do skip.", "defined by facts or rules"),
    ("a causes ▸done(a).", "can only be tested"),
    ("initially x. d :- x. p is send(self, a, f(▸d)).", "put in a message"),
    ("input n: int. rich :- $n > 5. p is send(self, a, ▸rich).", "put in a message"),
    ("initially x. d :- x. e :- d. p :- M[a] ▸e.", "under `M[a]`"),
    ("p :- not ▸q. q :- p.", "its own negation"),
    ("p :- ▸-p.", "its own negation"),
    ("initially b. initially a if ▸b.", "reads a belief"),
    ("initially b. d :- b. initially a if ▸d.", "reads a belief"),
    ("secret ▸-card.", "no sign"),
    ("secret card. initially ▸card(1).", "shares its name"),
    ("input b: bool. initially ▸$b.", "not a fluent"),
]
VALUES = [
    ("input card: text. p is send(self, a, ▸$crad).", "did you mean `$card`"),
    ("▸input x: 5..1.", "no values"),
    ("p is send(a, self, ▸X: []).", "no values"),
    ("input x: 1..▸N.", "is fixed"),
    ("p(X) is send(self, a, ▸X: int).", "can have no type"),
    ("send(a, self, ▸X: int) causes got(X).", "can have no type"),
    ("p :- f(▸X: int).", "can have no type"),
    ("input s: text. p :- ▸$s > 1.", "needs numbers"),
    ("input limit: int. p(X) :- X > ▸limit.", "`$limit`"),
    ("input n: int. p :- ▸$n.", "not a `bool`"),
    ("p is send(self, ▸click-ticket, hi).", "joined with `_`"),
    ("p(X) :- ▸X mod 0 = 1.", "`mod 0`"),
    ("p is for X in ▸shops do skip end.", "a list or a range"),
    ("p is after(▸soon).", "needs numbers"),
    ("p is ▸after(-1).", "negative"),
]
VARIABLES = [
    ("p :- ▸X > 1, X in 1..3.", "left to right"),
    ("p :- X = ▸Y + 1.", "to compute with"),
    ("p(▸N + 1) is skip.", "a head only matches"),
    ("p is send(a, self, X: 1..▸Top).", "to compute with"),
    ("p is for X in ▸Items do skip end.", "nothing to go through"),
    ("p is for I in 1..3 do skip end; send(self, a, ▸I).", "`I` has no value"),
    ("p is send(a, self, X) | send(self, a, ▸X).", "`X` has no value"),
    ("p is if f(X) then skip else send(self, a, ▸X) end.", "`X` has no value"),
    ("p(Price) is send(self, a, ▸Prize).", "did you mean `Price`"),
    ("p is ?not f(X); send(a, self, ▸X).", "first met under `not`"),
    ("p :- not f(X), not g(▸X).", "first met under `not`"),
    ("p :- (f(X) implies g(X)), ▸X > 1.", "first met under `implies`"),
    ("a causes -left(▸_).", "if left(X)"),
    ("a senses at(▸X).", "give it a type"),
    ("take(_) possible. p is take(▸X).", "is performed"),
    ("got(_, self, _) causes x. p is got(a, self, ▸X).", "if this is a message"),
    ("query q: given f(▸_) do skip.", "name each instance"),
    ("p :- -done(send(self, ▸_, x)).", "`not done(send(me, _, x))`"),
    ("initially paid. query q: do skip never ▸Paid.", "no condition"),
]
PROPERTIES = [
    (CARD + "never learns(shop, ▸card).", "did you mean `$card`"),
    (CARD + "never learns(shop, ▸Card).", "has no value"),
    (CARD + "hides $card from ▸shpo.", "did you mean `shop`"),
    (CARD + "hides ▸card from shop.", "did you mean `$card`"),
    (CARD + "▸hides $card from Who.", "by name"),
    (CARD + "hides $card from ▸[].", "one or more"),
    (CARD + "▸hides send(self, shop, _) from shop.", "does not come to `self`"),
    (CARD + "▸hides [$card] from shop.", "cannot hide"),
    (CARD + "▸hides send(shop, self, {id: 1}) from shop.", "cannot look into a record"),
    ("secret ▸card({number: _}).", "cannot look into a record"),
    ("input n: int. message get(From, To, Sizes: list of 0..▸$n).", "is fixed"),
    (CARD + "never ▸learns([shop], $card).", "not a list"),
    (CARD + "never ▸learns(self, $card).", "another agent"),
    (CARD + "never ▸learns(shop, 4111).", "cannot follow the constant"),
    (CARD + "never ▸came_from(shop, $card).", "never received"),
    (CARD + "never ▸-learns(shop, $card).", "`not learns(…)`"),
    (CARD + "never ▸learns(shop).", "has 2 arguments"),
    (CARD + "never ▸send(self, shop, _).", "`done(send(me, shop, _))`"),
    (CARD + "never done(▸send(self, shop)).", "has 3 arguments"),
    (CARD + "never done(▸sent(self, shop, _)).", "did you mean `send`"),
    (CARD + "never done(send(self, ▸shoq, _)).", "did you mean `shop`"),
    (CARD + "never leak. leak :- learns(▸shopp, $card).", "did you mean `shop`"),
    ("secret card. query q: do send(self, shop, x) never ▸learns(shop, B[me] card).", "not what someone believes"),
    ("p is skip. query q: do p never done(▸p).", "is a procedure"),
    ("buy possible. p :- done(buy). query q: do buy never ▸buy.", "`done(buy)`"),
    ("buy causes paid(1, 2). query q: do buy never ▸paid(_).", "`paid(_, _)`"),
    ("buy causes overdrawn. bad :- worse. worse :- ▸overdrwn. query q: do buy never bad.", "`overdrawn`"),
    (CARD + 'never ▸learns("shop", $card).', "drop the quotes"),
    (CARD + "never bad. bad :- done(send(self, ▸shp, _)).", "did you mean `shop`"),
    ("input c: [red, green]. bad :- $c = ▸gren. query q: do skip never bad.", "did you mean `green`"),
    (CARD + "goal true. ▸terminates.", "outside a query"),
    (CARD + "goal true. ▸never (learns(shop, $card)).", "outside a query"),
    ("use speech_acts. query q: do skip never ▸authority(_, _).", "nowhere else"),
]
POST = "input c: int. secret pin(_). initially pin(1). post(_) possible. "
SECRECY = [
    (POST + spec, "neither `local` nor a message")
    for spec in (
        "p is ▸post(f($c + 1)).",
        "input m: map of int. p is ?$m[Key] > 0; ▸post(Key).",
        "p is ?pin(N); ▸post(N).",
        "p is send(bank, self, pin(N: int)); ▸post(N).",
        "p(X) is ▸post(X). query q: do p($c).",
        "get(X) is ?X = $c. p is get(Y); ▸post(Y).",
        "band(1, low). p is ?band($c, Size); ▸post(Size).",
        "mine(X) :- pin(X). p is ?mine(Y); ▸post(Y).",
        "p is for X in [1, $c] do ▸post(X) end.",
        "p is (?X = 1 | ?X = $c); ▸post(X).",
        "send(self, _, X) causes sent(X). p is ?sent(X); ▸post(X). query q: do send(self, a, $c); p.",
        "p is send(self, a, $c); ?done(send(self, a, X)); ▸post(X).",
        "local hash(_, _). hash(_, H) senses h(H: int). p is hash($c, H); ▸post(H).",
        "give(X) possible if pin(X). p is ▸give(N).",
        "p(0, X) is ▸post(X). p(N, X) is p(N - 1, f(X)). query q: do p(3, $c).",
        "local put(vault, _). p(To) is ▸put(To, $c). query q: do p(vault); p(street).",
    )
]


@pytest.mark.parametrize(("spec", "words"), DECLARATIONS + STEPS + BELIEFS + VALUES + VARIABLES + PROPERTIES + SECRECY)
def test_errors(expect, spec, words):
    expect("error", spec, words)


def test_a_slip_does_not_become_a_name_by_being_repeated(diagnose):
    found = diagnose(CARD + "never learns(shopp, $card) hides $card from shopp.")
    assert [(d.severity, d.hint) for d in found] == [("error", "did you mean `shop`?")] * 2


def test_a_spec_needs_an_agent():
    with pytest.raises(DylogError, match="agent NAME"):
        load_text("use speech_acts.")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("secret card. query q: do send(self, shop, x) never ▸B[shop] card.", "`never learns(shop, card)`"),
        ("secret card. query q: do send(self, shop, x) goal not ▸B[me] B[shop] card.", "`never learns(shop, card)`"),
        ("buy may cause broke. query q: do buy never ▸broke.", "`always -broke`"),
        ("look senses dear. buy causes broke if dear. query q: do buy never ▸broke.", "`always -broke`"),
        ("secret pin(_). query q: do skip always ▸-B[Who] pin(_).", "not for every one"),
        ("initially card. query q: do send(self, a, x) never ▸learns(a, card).", "`secret card.`"),
        (CARD + "never learns(▸Shop, $card).", "did you mean `shop`"),
        (CARD + "never done(▸send(shop, self, _)).", "the sender comes first"),
        (CARD + "; send(self, ▸shopp, $card) never learns(shop, $card).", "did you mean `shop`"),
        (CARD + "; send(self, shop, pen) never learns(▸pen, $card).", "nowhere an agent"),
        (CARD + "never ▸learns(7, $card).", "nowhere an agent"),
        (CARD + "; send(self, bank(1), 0) never learns(▸bank(2), $card).", "nowhere an agent"),
        (CARD + '; send(self, shop, "hello") never ▸sent("helo"). send(self, _, X) causes sent(X).', '`"hello"`'),
        (CARD + "; send(self, bank, pen) never done(▸send(self, bank, shop)).", "no step that a query reaches"),
        (CARD + "; send(bank, self, _) hides ▸send(shop, self, _) from shop.", "no step that a query reaches"),
        ("go causes a(1). query q: do go always a(Price), Price > 0 implies a(▸Prise).", "did you mean `Price`"),
        ("initially -broke. go causes broke. assumable ▸borke. query q: do go never borke.", "did you mean `broke`"),
        ("▸secret(card).", "leave the brackets out"),
        ("input card: text. p is send(self, shop, ▸card).", "`$card`"),
        ("secret card. query q: do send(self, shop, ▸crad) never learns(shop, card).", "did you mean `card`"),
        ("secret card. p is send(self, shop, ▸card(1)).", "is not the secret"),
        ("initially -broke. buy causes ▸borke. query q: do buy never broke.", "did you mean `broke`"),
        ("initially -paid(0). buy causes ▸paid(1, 2). query q: do buy never paid(_).", "has 1 argument"),
        ("pay(_) possible. ▸pay causes paid. query q: do pay(1); pay(2) never paid.", "has 1 argument"),
        ("bad :- ▸zzz. query q: do skip never bad.", "nothing in the spec makes `zzz`"),
        ("buy causes paid(shop). query q: do send(self, crook, x) never ▸paid(crook).", "the spec has `paid(shop)`"),
        ("▸post(self, shop) causes paid.", "looks like a message"),
        ("input c: [red, green]. p :- ▸$c = blue.", "never equals"),
    ],
)
def test_warnings(expect, spec, words):
    expect("warning", spec, words)


@pytest.mark.parametrize(
    "decision",
    [
        "if $ill then skip end",
        "pick($ill)",
        "rest",
        "?X = $ill; ?X",
        "?sick",
        "?X = $ill; ?kind(X, _)",
    ],
)
def test_a_decision_on_a_value_suggests_hides(diagnose, decision):
    spec = "input ill: bool. pick(true) is skip. rest possible if $ill. sick :- $ill. kind(true, 1). "
    query = f"query q: do {decision}; send(self, shop, hi) never learns(shop, $ill)"
    assert [d.hint for d in diagnose(f"{spec}{query}.")] == ["to rule that out too, add `hides $ill from shop`"]
    assert diagnose(f"{spec}{query} hides $ill from shop.") == []


@pytest.mark.parametrize(
    "spec",
    [
        POST + "p is send(a, self, P: int); ?P = $c; post(P).",
        POST + "same(X, X) is skip. p is same($c, A); same(1, B); post(B); send(self, a, A).",
        POST + "local seal(_, _). seal(_, S) senses s(S: fresh text). p is seal($c, S); post(S).",
        POST + "local put(vault, _). p(To) is put(To, $c). query q: do p(vault).",
        POST + "p(loud, X) is post(X). p(quiet, _) is skip. query q: do p(quiet, $c); p(loud, 1).",
        "initially has(1). give(X) possible if has(X). p is give(Y); send(self, a, Y).",
        "hear(X) is send(a, self, X). p is hear(price(P: int)); send(self, b, P + 1).",
        "relay(From, To) is send(From, To, hi). query q: do relay(self, a); relay(a, self).",
        "initially f(1), g(1). p :- f(X), not g(X), X != h(_), not f(_), not g(_).",
        "edge(a, b). path(X, Y) :- edge(X, Y) or edge(X, Z), path(Z, Y). apart :- not path(b, a).",
        "input n: int. big :- $n > 3. initially rich if big. initially f(X), U[_] g(_) if X in 1..3.",
        "after(_) causes late. after(_) costs 1. chance after(5) is 0.1. query q: do after(5) goal done(after(5)).",
        "query q: do ?goal(X); send(self, a, X). goal(home).",
        "buy causes paid(1). buy causes twice if paid(_). query q: do buy never twice.",
        "p is send(self, shop1, plan_a); send(self, shop1, plan_a); send(self, shop2, plan_b).",
        "secret cash(_). query q: do send(a, self, _) hides cash(_) from a hides send(a, self, _) from a.",
    ],
)
def test_valid_specs_draw_nothing(diagnose, spec):
    assert list(map(str, diagnose(spec))) == []


def test_only_the_cases_that_earn_a_warning_get_one():
    specs = [p for folder in ("core", "values") for p in CASES.glob(f"{folder}/*.dylog")]
    warned = {spec.stem for spec in specs if load(str(spec)).warnings}
    assert warned == {"no_secret_declared", "untrusted_sender", "echo", "sealed_bids"}


@pytest.mark.parametrize(
    ("spec", "hidden"),
    [
        ("input n: 1..9. query q: do send(a, self, P: 1..$n); send(self, b, P) never learns(b, $n).", "$n"),
        (
            "input n: 1..9. roll(P) senses die(P: 1..$n). query q: do roll(P); send(self, b, P) never learns(b, $n).",
            "$n",
        ),
        (
            "query q: do (send(a, self, 1) | send(a, self, 2)); ?done(send(a, self, V)); send(self, b, V) "
            "never done(send(a, self, V)), learns(b, V).",
            "send(a, me, _)",
        ),
        (
            "initially U[b] pin(_), pin(1). query q: do if pin(1) then send(self, b, hi) end never learns(b, pin(_)).",
            "pin(_)",
        ),
    ],
)
def test_bounds_spelt_out_replies_and_undeclared_secrets_decide_too(diagnose, spec, hidden):
    assert [d.hint for d in diagnose(spec)] == [f"to rule that out too, add `hides {hidden} from b`"]

"""The new statements leave old specs as they were, and slips in them are caught."""

import pytest

from planner.language import load_text
from planner.model.diagnostics import DylogError

WORDS = ("told", "tell", "on", "when", "forget", "abducible", "desire", "reconsider", "model")
MORE_WORDS = ("every", "once", "priority", "until")


@pytest.mark.parametrize("word", WORDS + MORE_WORDS)
@pytest.mark.parametrize(
    "text",
    [
        "W. query q: do ?W.",
        "W :- true. W(1). query q: do ?W, W(1).",
        "W causes lit. W may cause dim. W possible. W costs 1. query q: do W goal lit.",
        "W is(skip). query q: do W.",
        "W senses x. query q: do W.",
        "message W(A, B). W(self, x) expects W(x, self). query W: do W(self, x); W(x, self).",
        "initially W. query q: do if W then skip end goal W.",
    ],
)
def test_a_new_keyword_is_still_a_name(word, text):
    theory = load_text("agent me. " + text.replace("W", word))
    assert (theory.life, theory.told, theory.tell) == (None, {}, {})


def test_an_arrow_is_one_only_after_a_head():
    theory = load_text("agent me. low(X) :- X<-1. abducible a(_). g(f(X))<-X<-1, a(X). model<-g(f(-2)).")
    assert [rule.body[0].span.text for rule in theory.life.inferences] == ["X<-1", "g(f(-2))"]
    assert theory.rules["low", 1][0].condition.right == -1


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("told png(_, self) if true.", "`told` filters messages, and `png` is none (did you mean `ping`?)"),
        ("told ping(self, x) if true.", "goes the wrong way for `told`"),
        ("tell ping(x, self) if true.", "goes the wrong way for `tell`"),
        ("tell ping(a, b) if true.", "neither from `self` nor to `self`"),
        ("told ping(_, self) if X > 1.", "`X` has no value yet"),
        ("on png(_, self) do go.", "an event with a receiver is a message"),
        ("on ping(self, x) do go.", "does not come to `self`"),
        ("on bell do og.", "`og` is no procedure, message or action"),
        ("on bell do ping(self, Who).", "`Who` has no value when `ping` is sent"),
        ("on bell priority high do go.", "a priority is a whole number"),
        ("when true every 0 do go.", "a number of seconds is a whole number from 1"),
        ("forget bel after 5. on bell do go.", "`bel` is no message, action or event (did you mean `bell`?)"),
        ("on bell do go. initially now(1).", "keeps `now(_)` up itself"),
        ("on bell do go. query q: do go never past(bell, _).", "a property cannot depend on `past`"),
        ("input pin: int. post(_) possible. on bell do post($pin).", "neither `local` nor a message"),
        ("abducible a. g <- a. a <- true.", "`a` is abducible, so no rule may conclude it"),
        ("abducible a. g <- not a.", "`a` is decided, not believed"),
        ("abducible a. g <- a. query q: do go never a.", "`a` is decided, not believed"),
        ("abducible a. g <- a. when g do go.", "`g` is decided, not believed"),
        ("abducible a. g <- a. g :- true.", "`g` is defined by `:-`"),
        ("abducible a. g <- a. a -> b(X).", "`X` has no value in this conclusion"),
        ("abducible a. g <- a. a -> png(self, x).", "what goes from `self` to another is a message"),
        ("abducible a. false <- a.", "is written `… -> false.`"),
        ("abducible a. g <- a. a -> b, c.", "`,` cannot stand here"),
        ("reconsider never. reconsider every 2.", "already how often to reconsider"),
        ("desire fly.", "`fly` is no procedure, message or action"),
        ("on bell do ping(self, Tom@office).", "not part of the language"),
    ],
)
def test_errors(text, error):
    with pytest.raises(DylogError) as raised:
        load_text(f"agent me. message ping(From, To). local go. {text}")
    assert error in str(raised.value)


@pytest.mark.parametrize("library", ["dali", "alpha", "questions", "alpha. use questions. use yes_no_query"])
def test_the_libraries_load_without_a_warning(library):
    assert load_text(f"agent me. use {library}.").warnings == ()

"""Terms as JSON, and envelopes as FIPA ACL strings."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import planner
from planner.language.files import library_names
from planner.runtime.core.conversation import Message
from planner.runtime.wire import envelope, term_json
from planner.runtime.wire.fipa_acl import ACTS, FIPA, name_as_declared
from planner.runtime.wire.term_json import Malformed
from tests.runtime.samples import term

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
texts = st.text() | st.text('"\\()# :')
values = st.recursive(
    st.integers() | st.booleans() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.lists(inner, max_size=3).map(lambda args: {"größe": args}),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("akira", {"akira": []}),
        ('"akira"', "akira"),
        ("-12", -12),
        ("[true, []]", [True, []]),
        ("-pay_by(cash)", {"-": [{"pay_by": [{"cash": []}]}]}),
        ("B[shop] rain", {"B": [{"shop": []}, {"rain": []}]}),
    ],
)
def test_terms_as_json(text, written):
    assert (term_json.to_json(term(text)), term_json.from_json(written)) == (written, term(text))


@seeded
@given(
    values, texts.filter(bool), st.sampled_from(["shop", "shop(7)", "映画館"]), st.sampled_from([envelope.JSON, FIPA])
)
def test_a_message_is_read_as_it_was_written(value, name, sender, form):
    sent = term_json.named("refuse_inform", (term(sender), term("me"), term_json.from_json(value)))
    message = Message(sent, name, 3, name, name)
    assert envelope.unwrap(form.read(form.write(envelope.wrap(message, "c")))) == message


def test_the_string_form_that_is_written():
    message = Message(term("query_if(pa, shop, open)"), "c/pa/shop/1", 1)
    assert FIPA.write(envelope.wrap(message, "c")).decode() == (
        "(query-if :sender (agent-identifier :name pa) :receiver (set (agent-identifier :name shop)) "
        ':content "[{\\"open\\":[]}]" :language dylog-json :conversation-id c :reply-with c/pa/shop/1 :X-sequence 1)'
    )


def test_the_fipa_protocols_send_only_acts_that_fipa_has(tmp_path):
    uses = [f"use {name}." for name in library_names() if name.startswith("fipa_")]
    (tmp_path / "all.dylog").write_text(f"agent me. {' '.join(uses)}")
    messages = planner.load(tmp_path / "all.dylog").messages
    assert ("inform_done", 3) in messages
    for name, arity in messages:
        written = FIPA.write(envelope.Envelope(name, "a", "b", [1] * (arity - 2)))
        assert (written[1:].split()[0].decode() in ACTS, FIPA.read(written).performative) == (True, name)


@pytest.mark.parametrize(
    ("message", "declared", "name"),
    [
        ('Inform :content "[1]"', ["inform_done"], "inform_done"),
        ('inform :content "[1]"', ["inform_done", "inform"], "inform"),
        ('inform-done :content "[1]"', ["inform_done"], "inform_done"),
        ('inform :content "[1, 2]" :protocol fipa-request', ["update", "inform_result"], "inform_result"),
        ('inform :content "[1, 2]" :protocol fipa-subscribe', ["update", "inform_result"], "update"),
        ('refuse :content "[1]"', ["refuse_inform"], "refuse_inform"),
        ('agree :content "[1]" :X-performative inform-done', ["inform_done"], "agree"),
    ],
)
def test_a_foreign_act_is_read_as_the_use_of_it_that_the_spec_declares(message, declared, name):
    read = FIPA.read(f"({message} :language dylog-json)".encode())
    name_as_declared(read, [(each, len(read.content) + 2) for each in declared])
    assert read.performative == name


@pytest.mark.parametrize("given", ["(id 5)", "5", '(a (b "c d"))', '"ann@host:1099/JADE 7"'])
def test_an_id_may_be_any_expression_and_goes_back_as_it_came(given):
    written = FIPA.write(FIPA.read(f"(agree :conversation-id {given} :reply-with {given})".encode()))
    assert f":conversation-id {given} :reply-with {given})" in written.decode()


def test_a_foreign_platforms_message_is_read_and_its_content_stays_text():
    read = FIPA.read(
        b"""(REQUEST
         :sender ( agent-identifier :name ann@platform:1099/JADE :addresses (sequence http://127.0.0.1:7778/acc ))
         :receiver (set ( agent-identifier :name shop@platform:1099/JADE ) )
         :content "((action shop (sell \\"tea\\")))"
         :reply-with R1 :language fipa-sl :ontology trade :protocol fipa-request :conversation-id 77 )"""
    )
    assert envelope.unwrap(read) == Message(term('request(ann, shop, "((action shop (sell \\"tea\\")))")'), "R1")
    assert (read.conversation_id, read.protocol, read.ontology) == ("77", "fipa-request", "trade")


@seeded
@given(
    st.lists(st.sampled_from(["(", ")", "inform", ":sender", ":content", ":X-sequence", "set", '"', '#9"', "{", "a"]))
)
def test_any_string_is_read_or_refused(words):
    for form in (FIPA, envelope.JSON):
        with contextlib.suppress(Malformed):
            assert envelope.unwrap(form.read(f"({' '.join(words)})".encode())).term.args

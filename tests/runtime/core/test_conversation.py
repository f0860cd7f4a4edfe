"""The pure core."""

import subprocess
import sys
from itertools import permutations

import planner
from planner.model.plans.graph import Act, End, Plan, PlanGraph
from planner.runtime import limits
from planner.runtime.core.conversation import (
    Arrived,
    Done,
    Finish,
    Happened,
    Message,
    Send,
    SetAside,
    TimedOut,
    Wait,
    begin,
    step,
)
from planner.runtime.core.plan_runner import PlanRunner
from tests.runtime.samples import ASKER, BOOKING, BUYER, CARD, MESSAGES, PA, impatient, role_of, term


def arrived(text, sequence=None, **fields):
    return Arrived(Message(term(text), sequence=sequence, **fields))


def play(role, *events, lenient=False):
    """Every send and action succeeds at once. Gives the last order, the trace, and why messages were set aside."""
    state, commands = begin(role, "c", lenient)
    waiting = list(events)
    while waiting or not isinstance(state.order, Wait | Finish):
        state, more = step(state, waiting.pop(0) if isinstance(state.order, Wait | Finish) else Done())
        commands += more
    trace = [command.event.text() for command in commands if isinstance(command, Happened)]
    return state.order, trace, [command.why for command in commands if isinstance(command, SetAside)]


def test_a_step_changes_nothing_and_gives_the_same_result_again():
    first, commands = begin(role_of(ASKER), "c")
    assert commands == [Send(Message(term("ask(buyer, shop, tea)"), "c/buyer/shop/1", 1))]
    waiting, _ = step(first, Done())
    quoted = step(waiting, arrived("quote(shop, buyer, 3)"))
    assert step(waiting, arrived("sold_out(shop, buyer)"))[1][0].event.text() == "sold_out(shop, buyer)"
    assert step(waiting, arrived("quote(shop, buyer, 3)"))[1][0].event == quoted[1][0].event
    assert (waiting.order, quoted[0].order) == (Wait(None), Finish())


def test_the_core_loads_nothing_that_does_io():
    heavy = {"asyncio", "sqlite3", "aiohttp", "z3"}
    code = f"import sys, planner.runtime.core.conversation; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_numbered_messages_count_once_and_in_order_however_they_come():
    incoming = [arrived(text, n) for n, text in enumerate([x for x in BOOKING if "(click_ticket" in x], 1)]
    role = role_of(PA)
    for order in permutations(incoming):
        doubled = [event for event in order for _ in range(2)]
        assert play(role, *doubled) == (Finish(), BOOKING, ["duplicate"] * 5)


def test_a_message_without_a_number_is_known_by_its_id():
    yes = arrived(BOOKING[1], id="a")
    assert play(role_of(PA), yes, yes) == (Wait(None), BOOKING[:2], ["duplicate"])


def test_a_message_waits_until_it_is_its_senders_turn():
    early = [arrived('paid(psp, buyer, "x")'), arrived("quote(shop, buyer, 1)")]
    _, trace, asides = play(role_of(BUYER, card=CARD), *early)
    assert (trace[2:4], asides) == (["charge(buyer, psp, $card, 1)", 'paid(psp, buyer, "x")'], [])


def test_a_late_reply_is_not_taken_for_the_answer_to_a_newer_question():
    tea = arrived("quote(shop, buyer, 1)", in_reply_to="c/buyer/shop/1")
    coffee = arrived("quote(shop, buyer, 2)", in_reply_to="c/buyer/shop/2")
    order, trace, asides = play(role_of(impatient(30)), TimedOut(), tea, coffee)
    assert (order, trace[1:], asides) == (
        Finish(),
        ["after(30)", "ask(buyer, shop, coffee)", "quote(shop, buyer, 2)"],
        ["late"],
    )


def test_a_late_reply_does_not_break_off_a_conversation_that_has_moved_on():
    spec = f"""agent buyer. {MESSAGES}
    query q: do ask(self, shop, tea);
        (quote(shop, self, P: int) | after(5); order(self, shop, any); shipped(shop, self))."""
    order, _, asides = play(
        role_of(spec), TimedOut(), arrived("quote(shop, buyer, 1)"), arrived("shipped(shop, buyer)")
    )
    assert (order, asides) == (Finish(), ["late"])


def test_a_value_of_the_wrong_type_breaks_off_unless_the_conversation_is_served():
    wrong, right = arrived('quote(shop, buyer, "12")'), arrived("quote(shop, buyer, 12)")
    assert "waits for quote(shop, buyer, P: int) or sold_out(shop, buyer)" in play(role_of(ASKER), wrong)[0].reason
    assert play(role_of(ASKER), wrong, right, lenient=True)[::2] == (Finish(), ["unexpected"])


def test_unread_messages_are_bounded():
    flood = [arrived("quote(shop, buyer, 1)", n) for n in range(2, limits.UNREAD + 4)]
    assert play(role_of(ASKER), *flood)[2] == ["too many"] * 2


def unproved(*messages):
    spec = planner.load(
        text=f"""agent buyer. input card: text. {MESSAGES}
        query q: do order(self, shop, $card) | ask(self, shop, tea)   never learns(shop, $card)."""
    )
    nodes = [Act(term(message), n) for n, message in enumerate(messages, 1)]
    return PlanRunner(Plan(spec, spec.query(), PlanGraph((*nodes, End()))), {"card": CARD})


def test_the_gate_stops_a_leak_that_no_proof_has_caught():
    reason = "the gate stopped order(buyer, shop, $card), which would break `never learns(shop, $card)`"
    assert begin(unproved("order(buyer, shop, $card)"), "c")[1] == [Finish(reason)]
    assert play(unproved("ask(buyer, shop, tea)"))[0] == Finish()


def test_a_step_outside_the_protocol_is_not_taken():
    assert begin(unproved("ask(buyer, shop, gin)"), "c")[1] == [
        Finish("the plan takes a step that the protocol does not offer here")
    ]


def test_a_message_that_is_still_held_at_the_end_is_set_aside_once():
    held, last = arrived("quote(shop, buyer, 3)", 3), arrived("sold_out(shop, buyer)", 1)
    assert play(role_of(ASKER), held, last)[::2] == (Finish(), ["out of order"])
    assert play(role_of(ASKER), last, held)[2] == ["late"]
    assert play(role_of(ASKER), held, last, arrived("quote(shop, buyer, 2)", 2))[2] == ["out of order", "late"]

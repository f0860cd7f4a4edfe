import pytest

from planner.model.diagnostics import Diagnostic, Source, Span
from planner.model.plans.graph import Act, Arm, End, Wait
from planner.model.results import Report, Run, Verdict, WitnessPair
from planner.model.step.events import Event
from planner.rendering.select_counterexample import replies_file
from planner.rendering.terminal.diagnostics import diagnostic_lines
from planner.rendering.terminal.layout import width, wrap
from planner.rendering.terminal.plan_tree import tree_lines
from planner.rendering.terminal.verdicts import report_lines
from tests.rendering.samples import diamonds, every_kind, plan_of, term

TREE = """\
sense look
├─ sensed open
│  [1]
│  send ask(me, shop, "tea")
│  wait
│  ├─ receive offer(shop, me, P: int)
│  │  ├─ if P <= $budget
│  │  │  let Total = P + 1, Cheap = (P < 5)
│  │  │  do pay(Total)
│  │  │  end
│  │  └─ else
│  │     go to [2]
│  ├─ receive busy(shop, me)
│  │  back to [1]
│  └─ timeout after(30)
│     go to [2]
└─ sensed -open
   end

[2]
send ask(me, friend, tea)
receive busy(friend, me)
do pay(0)
end"""
ASK, BUSY = Event("send", term("ask(me, shop, tea)")), Event("receive", term("busy(shop, me)"))


def failing(run, contrast=None):
    lines = report_lines(Report("q", (Verdict("p", "fails", run=run, contrast=contrast),)))
    return [line.removeprefix(" " * 10) for line in lines[2:]]


def test_tree_with_a_loop_and_a_shared_part():
    assert "\n".join(tree_lines(every_kind())) == TREE
    assert "\n".join(tree_lines(every_kind(), plain=True)).isascii()


@pytest.mark.slow
def test_tree_grows_with_the_nodes_and_not_with_the_paths():
    lines = tree_lines(diamonds(1000), most=None)
    assert len(lines) < 8 * 1000
    assert max(map(len, lines)) < 50
    assert "cut off after 200 lines" in tree_lines(diamonds(1000))[-1]


def test_deep_forks_return_to_the_margin():
    forks = [Wait((Arm(term(f"offer(shop, me, {n})"), (), n + 1), Arm(term("after(1)"), (), 500))) for n in range(500)]
    lines = tree_lines(plan_of(*forks, End()), most=None)
    assert sum("receive offer" in line for line in lines) == 500
    assert max(map(len, lines)) < 70


def test_a_loop_with_no_way_out_is_printed_once():
    assert tree_lines(plan_of(Act(term("pay(1)"), 0))) == ["[1]", "do pay(1)", "back to [1]"]


@pytest.mark.parametrize("before", ["", "plain ", "\t\t", "映画(", "cafe\u0301 ", "\x1b[2J", "x" * 5000])
def test_the_caret_stands_under_the_word(before):
    source = Source("a.dylog", f"first\n{before}WORD after\nlast")
    start = source.text.index("WORD")
    heading, line, carets, hint = diagnostic_lines(Diagnostic("wrong", Span(source, start, start + 4), "try"))
    assert (heading, hint) == (f"a.dylog:2:{len(before) + 1}: error: wrong", "  hint: try")
    assert carets.endswith(" ^^^^")
    assert carets.index("^") == width(line[: line.index("WORD")]) < 120
    assert line.isprintable()


def test_wrapping_counts_wide_characters_twice():
    assert wrap("映画館 映画館映画館 a", 8) == ["映画館", "映画館映", "画館 a"]


def test_a_loop_and_the_inputs_are_stated():
    run = Run((ASK, BUSY), {"budget": 3}, (("it never ends", None),), loop=0)
    assert failing(run) == [
        "with $budget = 3",
        "1. send    ask(me, shop, tea)",
        "2. receive busy(shop, me)",
        "   and again from step 1, for ever",
        "=> it never ends",
    ]


def test_a_long_conversation_keeps_both_ends():
    lines = failing(Run((ASK, BUSY) * 100))
    assert (lines[0][:4], lines[12], lines[-1][:4]) == ("  1.", "... 164 steps, which --json lists", "200.")


def test_two_runs_stand_side_by_side():
    one, other = Run((ASK, BUSY), {"budget": 1}, ended=True), Run((), {"budget": 2}, ended=True)
    assert failing(one, WitnessPair(other, 0, 0))[:4] == [
        "  with $budget = 1            |   with $budget = 2",
        "* 1. send ask(me, shop, tea)  | *    end",
        "  2. receive busy(shop, me)   |",
        "     end                      |",
    ]


def test_replies_hold_the_other_side_alone():
    events = (Event("sense", term("look"), term("-open")), ASK, BUSY, Event("after", term("after(30)")))
    data = replies_file(Verdict("p", "fails", run=Run(events, {"budget": 3})))
    assert data == b"% fails: p\n% with $budget = 3\n-open\nbusy(shop, me)\nafter(30)\n"

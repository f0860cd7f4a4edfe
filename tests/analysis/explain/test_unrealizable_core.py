from planner.analysis.explain import unrealizable_core
from planner.analysis.explain.counterstrategy_tree import MOST_BRANCHES
from planner.model.results import Planning
from tests.analysis.explain.support import TALK, answer, printed

THREE_WAYS = f"{TALK} a causes p. b causes q. c causes r. a causes s. b causes s. c causes s. idle causes u."


def leaves(tree):
    return [leaf for choice in tree.get("choices", []) for leaf in leaves(choice)] or [tree]


def test_the_conflict_is_a_smallest_one_and_not_just_a_minimal_one():
    for asked in ("never p never q never r never s", "never s never p never q never r"):
        found = answer(f"{THREE_WAYS} query q: do a | b | c {asked}.")
        assert (found["conflict"], found["conflict_smallest"]) == (["never s"], True)


def test_each_choice_of_ours_is_a_branch_that_breaks_one_of_the_conflict():
    found = answer(f"{THREE_WAYS} query q: do a | b | c never p never u never q goal not r.")
    assert found["conflict"] == ["never p", "never q", "goal not r"]
    shown = [(leaf["trace"], leaf["ended"], leaf["breaks"]) for leaf in found["replies"]["choices"]]
    assert shown == [(["a"], False, "never p"), (["b"], False, "never q"), (["c"], True, "goal not r")]


def test_a_conflict_is_not_called_smallest_while_a_smaller_set_is_unknown(monkeypatch):
    real, unknown = unrealizable_core.find_plan, Planning("q", "unknown", reason="too hard")

    def unsure_of_p(theory, query, timeout):
        texts = [prop.text for prop in query.properties]
        return unknown if texts == ["finishes", "never p"] else real(theory, query, timeout)

    monkeypatch.setattr(unrealizable_core, "find_plan", unsure_of_p)
    text = f"{THREE_WAYS} query q: do a | b never p never q."
    assert not answer(text)["conflict_smallest"]
    assert "A smaller set is not ruled out: too hard" in printed(text)


def test_the_other_side_answers_each_choice_in_its_own_way():
    program = "bid(self, ann, 1); (yes(ann, self); a | no(ann, self)) | "
    program += "bid(self, ann, 2); (yes(ann, self) | no(ann, self); a)"
    assert printed(f"{THREE_WAYS}\nquery q: do {program} never p.").splitlines()[5:] == [
        "  The other side wins like this. Each fork is a choice of ours:",
        "    ├─ send bid(me, ann, 1)  (<spec>:3)",
        "    │  receive yes(ann, me)  (<spec>:3)",
        "    │  do a  (<spec>:3)",
        "    │  => breaks `never p`",
        "    │     violated: `p` is true  (<spec>:3)",
        "    └─ send bid(me, ann, 2)  (<spec>:3)",
        "       receive no(ann, me)  (<spec>:3)",
        "       do a  (<spec>:3)",
        "       => breaks `never p`",
        "          violated: `p` is true  (<spec>:3)",
    ]


def test_it_picks_the_input_and_the_value_that_win():
    program = "bid(ann, self, N: int); if N = 3 * $x, $x > 4, $x < 6 then a end"
    tree = answer(f"{THREE_WAYS} input x: int. query q: do {program} never p.")["replies"]
    assert (tree["inputs"], tree["trace"]) == ({"x": "5"}, ["bid(ann, me, 15)", "a"])


def test_in_a_loop_it_takes_the_reply_that_does_the_harm():
    program = "main is ask(self, ann); (no(ann, self); main | yes(ann, self); a)."
    assert answer(f"{THREE_WAYS} {program} query q: do main never p.")["replies"]["trace"] == [
        "ask(me, ann)",
        "yes(ann, me)",
        "a",
    ]


def test_a_loop_whose_only_way_out_is_unsafe_shows_both():
    program = "main is ask(self, ann); no(ann, self); (main | a)."
    tree = answer(f"{THREE_WAYS} {program} query q: do main never p.")["replies"]
    assert [leaf["breaks"] for leaf in leaves(tree)] == ["finishes", "never p"]
    assert "no safe way leads to an end" in leaves(tree)[0]["notes"][0]["text"]


def test_stalling_wins_only_against_terminates():
    text = f"{TALK} main is ask(self, ann); (no(ann, self); main | yes(ann, self)). query q: do main"
    assert answer(f"{text}.")["status"] == "found"
    tree = answer(f"{text} terminates.")["replies"]
    assert (tree["trace"][:2], tree["breaks"]) == (["ask(me, ann)", "no(ann, me)"], "terminates")


def test_a_wait_that_nothing_can_answer():
    tree = answer(f"{TALK} input n: 0..3. query q: do bid(ann, self, N: 1..$n).")["replies"]
    assert (tree["inputs"], tree["breaks"]) == ({"n": "0"}, "finishes")
    assert "no answer can come" in tree["notes"][0]["text"]


def test_a_billion_ways_to_lose_make_a_small_tree_that_says_what_it_leaves_out():
    text = f"{THREE_WAYS} query q: do for N in 1..30 do ask(self, ann) | ask(self, bob) end; a never p."
    shown = leaves(answer(text)["replies"])
    assert len(shown) == MOST_BRANCHES
    assert all(leaf["left_out"] == 26 and leaf["breaks"] == "never p" for leaf in shown)
    assert "[or 1 other choice, also lost]" in printed(text)


def test_a_hope_has_a_reason_and_no_tree():
    found = answer(f"{THREE_WAYS} query q: do a | b never p sometimes p goal s.")
    assert found["conflict"] == ["never p", "sometimes p"]
    assert "replies" not in found
    assert "all runs together" in found["no_replies"]


def test_what_cannot_be_hidden_is_shown_by_two_runs():
    found = answer(f"{TALK} input ill: bool. query q: do if $ill then ask(self, ann) end hides $ill from ann.")
    assert sorted([found["telling"]["trace"], found["telling"]["other"]["trace"]]) == [[], ["ask(me, ann)"]]

"""No layer breaks what was proved, and nothing is called proved that a layer could break."""

import pytest

import planner
from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import load_text
from tests.agents.bdi.agents import Clocked, verdicts

CARD = {"card": "4111-2222-3333"}
WORDS = """input card: text.
message ask(From, To). message say(From, To, What). message ok(From, To). message news(From, To, What).
local work, rest. known(shop).
"""
SECRET = "never learns(shop, $card)"


def test_a_reaction_that_would_send_the_card_number_is_stopped_at_the_gate():
    text = WORDS + f"on ask(Who, self) do say(self, Who, $card). query q: do skip {SECRET}."
    sent = []
    agent = Clocked(text, inputs=CARD, send=sent.append)
    assert agent.hears("ask(shop, me)", "ask(bank, me)") == ["say(me, bank, $card)"]
    assert [message.args[1:] for message in sent] == [("bank", CARD["card"])]
    assert agent.dropped == [f"say(me, shop, $card): the gate stopped it: it would break `{SECRET}`"]
    assert verdicts(text) == {"finishes": "holds", SECRET: "holds"}


@pytest.mark.parametrize(
    "layer",
    [
        "when true do say(self, shop, $card).",
        "when true once do say(self, bank, $card). on say(bank, self, X) do say(self, shop, X).",
        "when true once do say(self, bank, $card). on say(bank, self, _) do skip."
        "when past(say(bank, self, X), _) do say(self, shop, X).",
        "when true once do say(self, bank, $card). on say(bank, self, _) do rest."
        "when present(say(bank, self, X)) priority 1 do say(self, shop, X).",
        "when true once do say(self, bank, $card). on unclear(_, M) do say(self, shop, M).",
        "true -> say(self, shop, $card).",
        "abducible use_card(_). initially goal(paid). paid <- use_card($card). use_card(C) -> say(self, shop, C).",
        "abducible use_card(_). initially goal(paid). paid <- use_card($card). use_card(_), work_day -> false."
        "work_day :- true. on unmet(_, _) do say(self, shop, $card).",
        "leak is say(self, shop, $card). desire leak.",
    ],
)
def test_the_gate_holds_after_the_plan_has_ended_whichever_layer_speaks(layer):
    text = WORDS + layer + f" query q: do work {SECRET}."
    sent = []
    agent = Clocked(text, inputs=CARD, send=sent.append)
    agent.run()
    agent.hears('say(bank, me, "41-11")')
    assert "work" in agent.log
    assert "shop" not in [message.args[1] for message in sent]
    assert agent.dropped or layer.startswith("leak")
    assert CARD["card"] not in "".join(agent.log)
    assert verdicts(text)[SECRET] == "holds"


def test_a_reaction_is_held_to_the_tell_rules_and_takes_its_next_option():
    agent = Clocked(
        WORDS + "tell say(self, To, _) if To = bank. on ask(Who, self) do say(self, Who, 1) | ok(self, Who).",
        inputs=CARD,
    )
    assert agent.hears("ask(shop, me)") == ["ok(me, shop)"]
    assert agent.dropped == ["say(me, shop, 1): the `tell` rule at <spec>:4 requires `To = bank`"]


RELAY = (
    WORDS + "on ask(helper, self) do say(self, helper, $card)."
    "query q: do ask(self, helper); say(helper, self, X: text); ({}) " + SECRET + "."
)


def test_a_secret_that_a_reaction_told_is_counted_when_the_peer_echoes_it_into_the_plan():
    agent = Clocked(RELAY.format("say(self, shop, X) | ok(self, shop)"), inputs=CARD)
    agent.run()
    assert agent.hears('say(helper, me, "hello")') == ['say(me, shop, "hello")']
    agent = Clocked(RELAY.format("say(self, shop, X) | ok(self, shop)"), inputs=CARD)
    agent.run()
    agent.hears("ask(helper, me)")
    assert agent.said("has planned q again") == 1
    assert agent.hears('say(helper, me, "hello")') == ["ok(me, shop)"]
    assert not agent.dropped


def test_a_plan_that_can_no_longer_be_proved_is_abandoned_before_it_moves():
    text = RELAY.format("say(self, shop, X)") + "on abandoned(q) do rest."
    agent = Clocked(text, inputs=CARD)
    agent.run()
    assert agent.hears("ask(helper, me)") == ["say(me, helper, $card)", "rest"]
    assert agent.hears('say(helper, me, "hello")') == []
    assert verdicts(text) == {"finishes": "unknown", SECRET: "holds"}


DOOR = WORDS + "initially open. work possible if open. work causes worked. {} query q: do ok(boss, self); work {}."


@pytest.mark.parametrize(
    ("layer", "verdict"),
    [
        ("on ask(_, self) do rest.", "holds"),
        ("on ask(Who, self) do say(self, Who, hello).", "holds"),
        ("rest causes tired. when not tired once do rest.", "holds"),
        ("rest causes -open. desire rest.", "holds"),
        ("rest causes -open. on ask(_, self) do rest.", "unknown"),
        ("rest may cause -open. nap is rest. when true once do nap.", "unknown"),
        ("wind causes -open. on wind do skip.", "unknown"),
        ("news(_, self, L) causes L. on news(_, self, _) do skip.", "unknown"),
        ("news(_, self, L) causes L. on news(_, self, rain) do skip.", "holds"),
        ("look senses open. on ask(_, self) do look.", "unknown"),
        ("rest causes -open. true -> rest.", "unknown"),
        ("rest causes -worked. on ask(_, self) do rest.", "unknown"),
        ("on ok(_, self) do rest.", "unknown"),
        ("on ask(_, self) do ok(boss, self).", "unknown"),
        ("told ok(S, self) if not done(ask(S, self)). on ask(_, self) do skip.", "unknown"),
        ("told ok(_, self) if not (now(T), T > 9). on ask(_, self) do skip.", "unknown"),
        ("told ok(_, self) if calm. calm :- not storm. wind causes storm. on wind do skip.", "unknown"),
        ("told ok(S, self) if S != boss.", "fails"),
    ],
)
def test_a_goal_holds_only_if_no_layer_can_touch_the_query(layer, verdict):
    assert verdicts(DOOR.format(layer, "goal worked"))["finishes"] == verdict
    assert verdict == "fails" or verdicts(DOOR.format(layer, "goal worked"))["goal worked"] == verdict


@pytest.mark.parametrize(
    ("layer", "claim", "verdict"),
    [
        ("rest causes -open. on ask(_, self) do rest.", "always open", "holds"),
        ("wind causes -open. on wind do skip.", "always open", "unknown"),
        ("look senses open. on ask(_, self) do look.", "always open", "unknown"),
        ("on ask(_, self) do rest.", "never done(ask(_, self))", "unknown"),
        (
            "ask(self, _) expects news(_, self, x). news(_, self, _) causes -open. true -> ask(self, a).",
            "always open",
            "unknown",
        ),
        ("rest causes lazy. on ask(_, self) do rest.", "never lazy, done(ok(boss, self))", "unknown"),
        ("on ask(_, self) do rest.", "hides $card from shop", "holds"),
        ('on ask(S, self) if $card = "1" do ok(self, S).', "hides $card from shop", "unknown"),
        ("when true do rest.", "terminates", "unknown"),
        ("on ask(_, self) do while true do rest end.", "terminates", "unknown"),
        ("when true every 5 do rest.", "terminates", "holds"),
        ("on ask(_, self) do rest.", "terminates", "holds"),
        ("on ask(Who, self) do ask(self, Who).", "terminates", "unknown"),
        ("on news(_, self, _) do skip. done(news(Who, self, N)) -> say(self, Who, N).", "terminates", "unknown"),
        ("secret ill. initially ill. desire rest.", "hides ill from shop", "holds"),
        ("secret ill. initially ill. rest causes B[shop] ill. desire rest.", "hides ill from shop", "unknown"),
        ("secret ill. initially ill. wind causes B[shop] ill. on wind do skip.", "hides ill from shop", "unknown"),
        ("on ask(_, self) do rest.", "sometimes done(rest)", "unknown"),
    ],
)
def test_the_gate_vouches_only_for_what_the_agent_itself_does(layer, claim, verdict):
    assert verdicts(DOOR.format(layer, claim))[claim] == verdict


def test_an_agent_does_not_start_with_a_property_that_no_gate_can_keep():
    with pytest.raises(planner.DylogError, match="no gate can keep `hides"):
        Clocked(DOOR.format('on ask(S, self) if $card = "1" do ok(self, S).', "hides $card from shop"), inputs=CARD)
    with pytest.raises(planner.DylogError, match="`never open` is broken before"):
        Clocked(DOOR.format("on ask(_, self) do rest.", "never open"), inputs=CARD)


def test_an_event_that_would_break_a_property_is_not_taken_in():
    agent = Clocked(DOOR.format("news(_, self, L) causes L. on news(_, self, _) do rest.", "always open"), inputs=CARD)
    assert agent.hears("news(x, me, -open)") == []
    assert agent.believes("open")
    assert "would break `always open`" in agent.dropped[0]


@pytest.mark.parametrize(
    "layer",
    [
        "told say(bob, self, _) if done(ok(ann, self)). reconsider never.",
        "synonym(hi, ciao). on say(bob, self, ciao) do rest.",
    ],
)
def test_a_message_that_comes_before_its_turn_is_left_for_the_plan(layer):
    text = WORDS + layer + "query q: do ok(ann, self); say(bob, self, hi); work."
    assert verdicts(text) == {"finishes": "holds"}
    agent = Clocked(text, inputs=CARD)
    agent.run()
    assert (agent.hears("say(bob, me, hi)"), agent.hears("ok(ann, me)")) == ([], ["work"])


def test_a_plan_file_is_proved_of_the_plan_alone_and_says_so():
    theory = load_text("agent me." + DOOR.format("wind causes -open. on wind do skip.", "goal worked"))
    report = find_plan(theory, theory.query()).report
    assert report.holds
    assert "with no reaction, decision or desire beside it" in report.assumptions[-1].message


@pytest.mark.parametrize(
    ("layer", "claim"),
    [
        ('when $card = "1" do rest.', "hides $card from shop"),
        ("when true do rest.", "sometimes worked"),
        ("up causes high. down causes -high. not high -> up. high -> down.", "terminates"),
        ("abducible a. initially goal(b).", "always goal(b)"),
    ],
)
def test_a_layer_that_starves_the_plan_or_refuses_a_goal_leaves_no_proof(layer, claim):
    assert verdicts(DOOR.format(layer, claim))[claim] == "unknown"


@pytest.mark.parametrize("card", ["1", "2"])
def test_a_plan_that_hides_a_secret_takes_messages_only_as_they_stand(card):
    text = WORDS + 'synonym(hi, ciao) :- $card = "1". news(_, self, _) causes open if $card = "1". reconsider never.'
    text += "query q: do say(shop, self, hi); ok(self, shop); (?open | skip) hides $card from shop."
    agent = Clocked(text, inputs={"card": card})
    agent.run()
    assert agent.hears("say(shop, me, ciao)", "news(shop, me, x)") == []
    assert agent.hears("say(shop, me, hi)") == ["ok(me, shop)"]


@pytest.mark.parametrize(
    "layer",
    [
        "abducible use(_). initially goal(paid). paid <- use($card). use(_), done(work) -> false."
        "on withdrawn(use(C)) do upload(C).",
        "abducible use(_). initially goal(paid). paid <- use($card). use(C) -> upload(C).",
        "when true once do keep($card). when past(keep(C), _) once do upload(C).",
        "when true once do say(self, bank, $card). when past(say(_, _, C), _) once do upload(C).",
        "when true once do keep($card). go(C) is upload(C). desire go(C) if past(keep(C), _).",
    ],
)
def test_no_layer_gives_an_input_to_an_action_that_is_not_local(layer):
    uploaded = []
    text = WORDS + f"local keep(_). upload(_) causes up. {layer} query q: do work {SECRET}."
    agent = Clocked(text, inputs=CARD, actions={"upload": lambda card: uploaded.append(card)})
    agent.run()
    assert not uploaded
    assert "`upload` is given $card, but is neither `local` nor a message" in "".join(agent.log)


def test_a_peer_that_was_told_an_input_can_still_have_an_action_done():
    text = WORDS + "serve(_) causes served. on news(Who, self, X) do serve(X); say(self, Who, $card)."
    agent = Clocked(text, inputs=CARD)
    assert [len(agent.hears(f"news(ann, me, {drink})")) for drink in ("tea", "beer")] == [2, 2]


def test_reasons_leave_out_inputs_and_secrets_though_no_property_forbids_them():
    text = """use alpha. input budget: 0..99. secret ill. initially ill, tired, limit($budget). may_ask(_, why).
        abducible run, walk. comply(_, race) <- run. comply(_, move) <- run. comply(_, move) <- walk.
        run, ill, tired, limit(_L) -> false."""
    agent = Clocked(text, inputs={"budget": 70})
    assert agent.hears("request(x, me, race)") == ["refuse(me, x, race, [tired])"]
    agent.hears("request(x, me, move)")
    assert agent.hears("why(x, me, walk)")[-1] == "because(me, x, walk, [needed_for(comply(x, move))])"
    assert agent.why("walk")[-1] == "ruled_out(run, [ill, limit($budget), tired])"


def test_what_the_gate_takes_on_trust_in_a_reaction_is_listed():
    theory = load_text(f"agent me. {WORDS} on say(_, self, X: fresh text) do rest. query q: do skip {SECRET}.")
    trusted = [entry.message for entry in verify(theory, theory.query()).assumptions]
    assert "is `fresh`" in trusted[0]
    assert "`rest` is `local`" in trusted[1]


@pytest.mark.parametrize("condition", ["$zip = 1", "past(rest, _)", "learns(shop, open)", "came_from(shop, 1)"])
def test_an_agent_does_not_deny_what_it_has_kept_no_track_of(condition):
    with pytest.raises(planner.DylogError, match="knows nothing of"):
        Clocked(DOOR.format("on ask(_, self) do rest.", ""), inputs=CARD).believes(condition)


@pytest.mark.parametrize(
    "rules",
    [
        "true -> town(1, a). true -> town(2, b). town($zip, T) -> say(self, shop, T).",
        "true -> town(2, b). true -> mine($zip). mine(Z), town(Z, T) -> say(self, shop, T).",
        "abducible town(_, _). initially goal(g). g <- town(1, a), town(2, b). town($zip, T) -> say(self, shop, T).",
    ],
)
def test_what_is_looked_up_among_decisions_derives_from_the_input_that_found_it(rules):
    text = f"input zip: 1..2. {WORDS} {rules} query q: do skip never learns(shop, $zip)."
    agent = Clocked(text, inputs={**CARD, "zip": 2})
    assert agent.run() == []
    assert agent.dropped[0].startswith("say(me, shop, <from $zip>): the gate stopped it")


@pytest.mark.parametrize("card", ["1", "2"])
def test_a_belief_that_the_plan_does_not_read_does_not_end_one_that_hides_a_secret(card):
    text = WORDS + 'local note(_). note(L) causes L. when $card = "1", L = (B[bob] done(work)) once do note(L).'
    text += "query q: do ok(self, shop) hides $card from shop."
    assert set(verdicts(text).values()) == {"holds"}
    assert Clocked(text, inputs={"card": card}).run()[-1] == "ok(me, shop)"


def test_a_peer_cannot_end_a_proved_plan_by_naming_a_secret():
    text = WORDS + "secret ill. log(_) causes logged. reconsider never."
    text += "query q: do news(bob, self, X); log(X) goal logged."
    assert verdicts(text)["goal logged"] == "holds"
    assert Clocked(text, inputs=CARD).hears("news(bob, me, ill)") == ["log(ill)"]


def test_what_an_action_s_function_tells_the_agent_is_not_lost():
    text = WORDS + "initially trusted. alarm causes -trusted. on alarm do skip."
    text += "when true once do work; if trusted then say(self, bank, $card) else rest end."
    agent = Clocked(text, inputs=CARD, actions={"work": lambda: agent.perceive("alarm")})
    assert agent.run() == ["work", "rest"]


def test_an_answer_to_a_peer_whose_name_is_an_input_tells_that_input():
    text = WORDS + "input boss: [ann, bob]. on ask($boss, self) do ok(self, $boss)."
    text += "query q: do work goal not learns(_, $boss)."
    assert verdicts(text)["goal not learns(_, $boss)"] == "unknown"


@pytest.mark.parametrize("layer", ["true -> {}.", "when true once do {}."])
def test_an_answer_becomes_a_belief_though_nothing_waits_for_it(layer):
    text = "use questions. local go. answered(go, yes) -> go." + layer.format("ask_yes_no(self, user, go)")
    agent = Clocked(text)
    agent.run()
    assert agent.hears("answer(user, me, other, yes)", "answer(user, me, go, yes)") == ["go"]
    agent.hears("answer(user, me, go, no)")
    assert agent.believes("answered(go, yes), not answered(other, _)")
    assert verdicts(text + "query q: do skip never answered(go, no).")["never answered(go, no)"] == "unknown"


def test_a_reply_to_a_reaction_is_filtered_gated_and_set_aside_when_late():
    text = WORDS + "ask(self, To) expects news(To, self, X: [rain, hail]). news(_, self, L) causes L."
    text += "told news(From, self, _) if From != bob. on ok(Who, self) do ask(self, Who)."
    text += "when true once do ask(self, ann); after(5). query q: do skip never hail."
    agent = Clocked(text, inputs=CARD)
    agent.hears("ok(bob, me)", "ok(cy, me)")
    agent.at(5)
    agent.hears("news(ann, me, rain)", "news(bob, me, rain)", "news(cy, me, hail)")
    assert (len(agent.dropped), agent.believes("rain or hail")) == (3, False)


@pytest.mark.parametrize(
    "layer",
    [
        "abducible tea, beer. done(work), tea -> false. on withdrawn(X) do say(self, shop, X).",
        "abducible water. on unmet(_, Reasons) do say(self, shop, Reasons).",
    ],
)
def test_a_goal_that_is_an_input_is_neither_printed_nor_sent(layer):
    text = f"input drink: [tea, beer]. {WORDS} initially goal($drink). {layer}"
    agent = Clocked(text + "query q: do work never learns(shop, $drink).", inputs={**CARD, "drink": "tea"})
    assert agent.run() == ["work"]
    assert "the gate stopped it" in agent.dropped[0]
    assert "tea" not in "".join(agent.log)


def test_a_goal_that_is_an_input_can_be_an_action():
    text = "input job: [wash, dry]. local wash, dry. abducible wash, dry. initially goal($job)."
    assert Clocked(text, inputs={"job": "dry"}).run() == ["dry"]


def test_a_rule_that_feeds_on_its_own_past_leaves_no_proof_of_an_end():
    layer = "local count(_). true -> count(0). past(count(N), _) -> count(N + 1)."
    assert verdicts(DOOR.format(layer, "terminates"))["terminates"] == "unknown"

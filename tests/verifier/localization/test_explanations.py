import json
import pickle
import shutil
import subprocess
import sys

import pytest

import planner
from planner.analysis.load import load_spec
from planner.analysis.verify import verify
from planner.importers.arazzo import Options
from planner.language import load_text
from planner.rendering import sarif
from planner.rendering.json import report_record
from planner.rendering.pictures.mermaid import sequences_mermaid
from planner.rendering.pictures.sequence_diagram import counterexample
from planner.rendering.terminal.layout import place
from planner.rendering.terminal.verdicts import verdict_lines
from tests.paths import ROOT
from tests.support import PATIENCE, verdict

SHOP = """agent me.
input budget: 500..500.
message offer(From, To, Price). message pay(From, To, Price). message no(From, To). message ok(From, To).
pay(self, shop, Price) causes paid(Price).
settle(Sum) is pay(self, shop, Sum).
"""
OFFER = "offer(shop, self, Price: 480..480)"
WITHIN = "never paid(P), P > $budget"


def shown(found):
    return [(detail.kind, detail.text) for detail in found.run.explanation.details]


def marked(found):
    details, mark = found.run.explanation
    return details[mark.position].text, mark.basis


def test_a_run_has_its_tests_with_values_and_the_calls_that_led_to_each_step():
    found = verdict(SHOP, f"{OFFER}; if Price <= $budget then settle(Price + 30) end", WITHIN)
    assert shown(found) == [
        ("step", "offer(shop, me, 480)"),
        ("test", "Price <= $budget: 480 <= 500 is true"),
        ("call", "settle(510)"),
        ("step", "pay(me, shop, 510)"),
        ("law", "causes paid(510)"),
    ]
    assert [detail.caller for detail in found.run.explanation.details] == [None, None, None, 2, 2]
    assert marked(found) == ("Price <= $budget: 480 <= 500 is true", "search")
    assert found.run.notes[0][0] == "violated: `paid(P), P > $budget` is true, with P = 510"


def test_the_path_is_that_of_the_clause_which_the_later_events_fit():
    clauses = "one is ?1 < 2; no(self, shop); ok(self, shop). one is ?2 < 3; no(self, shop); settle(501)."
    assert shown(verdict(SHOP + clauses.replace("one", "talk"), "talk", WITHIN))[0] == ("test", "2 < 3 is true")


@pytest.mark.parametrize(
    ("program", "text", "basis"),
    [
        # Both branches overpay, so the test is no way out.
        ("if Price < $budget then settle(501) else settle(502) end", "pay(me, shop, 501)", "guess"),
        # The other branch overpays only after one of two replies.
        ("if Price < $budget then settle(501) else ok(shop, self) | no(shop, self); settle(502) end", "pay", "guess"),
        # A later test would stop it too, but has nothing to do with the budget.
        ("if Price < $budget then ok(shop, self); if Price > 0 then settle(501) end end", "Price < $budget", "search"),
        ("(?Price < $budget; settle(501) | ?Price >= $budget; no(self, shop))", "Price < $budget", "search"),
        ("(ok(self, shop); ok(shop, self); settle(501) | no(self, shop))", "ok(me, shop)", "search"),
        ("(ok(shop, self) | after(5); settle(501))", "after(5)", "search"),
    ],
)
def test_only_a_decision_whose_other_outcome_is_safe_is_said_to_be_one(program, text, basis):
    found = verdict(SHOP, f"{OFFER}; {program}", WITHIN)
    assert (marked(found)[0][: len(text)], marked(found)[1]) == (text, basis)
    assert ("bounded search" if basis == "search" else "best guess") in found.run.explanation.mark.reason


def test_a_secret_is_not_shown_even_where_a_peer_happens_to_send_its_value():
    spec = f"{SHOP} input word: text. secret code(_). initially code(480). use_it(_, _) is settle(501)."
    found = verdict(spec, f"{OFFER}; ?code(C); if C + 7 > Price then use_it(C, $word) end", WITHIN)
    assert [text for kind, text in shown(found) if kind != "step"][:3] == [
        "code(C): code(<secret>) is true",
        "C + 7 > Price: <secret> > 480 is true",
        "use_it(<secret>, $word)",
    ]


def test_a_long_run_shows_few_decisions_and_keeps_its_mark():
    spec = f"{SHOP} tick causes ticked. wait(N) is if N < 60 then tick; wait(N + 1) end."
    found = verdict(spec, "wait(0); if $budget > 0 then no(self, shop); wait(0); settle(501) end", WITHIN)
    lines = verdict_lines(found, [])
    assert len(lines) < 55
    assert [line.split()[1:3] for line in lines if line.lstrip().startswith(">")] == [
        ["test", "$budget"],
        ["the", "agent"],
    ]
    assert sum(kind == "test" for kind, _ in shown(found)) == 123


def test_a_plan_shows_its_own_tests():
    text = f"{SHOP} query main: do offer(shop, self, Price: 0..999); (settle(Price) | no(self, shop)) {WITHIN}."
    graph = planner.plan(load_text(text)).plan.graph
    stricter = load_text(text.replace("P > $budget", "P >= $budget"))
    found = verify(stricter, stricter.query(), graph, PATIENCE).properties[1]
    assert ("plan", "Price <= $budget: 500 <= 500 is true") in shown(found)
    assert "with `no(me, shop)` in place of this step" in found.run.explanation.mark.reason


def test_a_dead_end_shows_the_test_that_blocks_it():
    theory = load_text(f"{SHOP} query main: do {OFFER}; ?Price > $budget.")
    found = verify(theory, theory.query(), timeout=PATIENCE).properties[0]
    assert marked(found)[0] == "Price > $budget: 480 > 500 is false"


def test_a_leak_and_an_untaken_reply_are_marked_themselves_though_an_earlier_choice_avoids_them():
    spec = f"{SHOP} message say(From, To, What). ok(self, shop) expects ok(shop, self) | no(shop, self)."
    program = "no(self, shop) | ok(self, shop); ok(shop, self); say(self, shop, $budget)"
    theory = load_text(f"{spec} query main: do {program} never learns(shop, $budget).")
    found = verify(theory, theory.query(), timeout=PATIENCE).properties
    assert list(map(marked, found)) == [("no(shop, me)", "run"), ("say(me, shop, $budget)", "run")]
    assert all("alternative to the step at <spec>:6" in each.run.explanation.mark.reason for each in found)


def test_a_deadlock_is_marked_at_the_test_that_leaves_a_peer_waiting(tmp_path):
    (path := tmp_path / "order.dylog").write_text(
        """system order: terminates.
        message buy(From, To, Amount). message bill(From, To).
        agent buyer. query q: do buy(self, shop, 2); bill(shop, self).
        agent shop. query q: do buy(buyer, self, N: int); if N < 2 then bill(self, buyer) end."""
    )
    (found,) = [each for each in planner.verify(path, timeout=PATIENCE).properties if each.text == "no deadlock"]
    assert marked(found) == ("N < 2: 2 < 2 is false", "search")


def test_both_runs_of_a_systems_hides_are_shown_and_marked_at_the_test_that_parts_them(tmp_path):
    (path := tmp_path / "loan.dylog").write_text(
        """system loan: terminates.
        message apply(From, To, Salary). message grant(From, To). message refuse(From, To).
        agent ann. input salary: 0..9. query q: do apply(self, bank, $salary) hides $salary from shop.
        agent bank. query q: do apply(ann, self, S: int); if S > 3 then grant(self, shop) else refuse(self, shop) end.
        agent shop. query q: do grant(bank, self) | refuse(bank, self)."""
    )
    report = planner.verify(path, timeout=PATIENCE)
    (found,) = [each for each in report.properties if not each]
    assert marked(found)[0].startswith("S > 3: ")
    assert {f"the observer sees `{x}(bank, shop)`" for x in ("grant", "refuse")} < set(
        map(str.strip, repr(found).split("\n"))
    )
    assert [sum(line.is_suspect for line in each.lines) for each in counterexample(report.spec, found)] == [2, 2]


def test_a_run_that_only_shows_why_a_verdict_is_unknown_blames_no_line(tmp_path):
    (path := tmp_path / "jobs.dylog").write_text(
        """system jobs. message job(From, To). message start(From, To).
        agent boss. feed is job(self, worker); feed | start(self, clerk). query q: do feed.
        agent clerk. query q: do start(boss, self); start(self, worker).
        agent worker. work is job(boss, self); work | rest. query q: do start(clerk, self); work."""
    )
    runs = [each.run for each in planner.verify(path, timeout=PATIENCE).properties if each.verdict == "unknown"]
    assert {run.explanation.mark for run in runs if run} == {None}


def test_a_policy_shows_its_calls_and_none_of_the_proofs_bookkeeping(tmp_path):
    for name in ("facts.dylog", "shop.tools.json", "mail.tools.json"):
        shutil.copy(ROOT / "specs/support" / name, tmp_path)
    (path := tmp_path / "policy.dylog").write_text(
        """agent support. use "facts.dylog".
        tell refund(self, shop, Call) if Call.amount < 100.
        query policy: do any_calls(shop) before refund(self, shop, Call): Call.amount < 50."""
    )
    found = planner.verify(path, timeout=PATIENCE).properties[1]
    assert any(event.startswith("model_calls_refund") for event in found.run.trace)
    assert [(kind, text[:11]) for kind, text in shown(found)] == [("rule", "Call.amount"), ("step", "refund(supp")]
    assert place(found.run.explanation.mark.span) == "policy.dylog:2"


def test_a_workflow_is_marked_in_its_yaml_and_shows_no_literal_secret(tmp_path):
    shutil.copytree(ROOT / "specs/arazzo", tmp_path, dirs_exist_ok=True)
    workflow, secret = tmp_path / "checkout.arazzo.yaml", "sk_live_abcdefghijklmnop"
    criteria = f"stepId: refund, criteria: [{{condition: \"$response.body#/key == '{secret}'\"}}]}}"
    workflow.write_text(workflow.read_text().replace("stepId: refund}", criteria))
    (found,) = [each for each in planner.verify(tmp_path / "policy.dylog", timeout=PATIENCE).properties if not each]
    mark = found.run.explanation.mark.span.origin
    assert (mark.source.name, "name: undo" in mark.source.lines[mark.line - 1]) == (str(workflow), True)
    assert "***" in marked(found)[0]
    assert secret not in repr(found)


def cited(span):
    return span.origin.source.lines[span.origin.line - 1].strip()


@pytest.mark.parametrize(
    ("secret", "field"),
    [("courier:customer.email", "recipient:"), ("courier:card", "proofOfPayment:"), ("createCharge:card", "card:")],
)
def test_a_workflows_leak_is_marked_at_the_field_that_carries_it(secret, field):
    spec = load_spec(ROOT / "specs/arazzo/checkout.arazzo.yaml", Options(never_learns=[secret], echoes=["pay.receipt"]))
    mark = planner.verify(spec, timeout=PATIENCE).properties[1].run.explanation.mark
    assert cited(mark.span).startswith(field)
    assert ("comes from a reply" in mark.reason) == (field == "proofOfPayment:")


def test_a_spec_in_memory_can_use_a_workflow(monkeypatch):
    monkeypatch.chdir(ROOT / "specs/arazzo")
    spec = planner.load(text='agent me. use "checkout.arazzo.yaml". query q: do checkout never called_twice(pay).')
    assert planner.verify(spec, timeout=PATIENCE).properties[1].verdict == "fails"


def test_a_workflow_is_shown_in_its_own_terms(tmp_path):
    shutil.copytree(ROOT / "specs/arazzo", tmp_path, dirs_exist_ok=True)
    policy = tmp_path / "once.dylog"
    policy.write_text('agent me. use "checkout.arazzo.yaml". query q: do checkout never called_twice(pay).')
    report = planner.verify(policy, timeout=PATIENCE)
    found = report.properties[1]
    assert [text for kind, text in shown(found) if kind == "test"] == [
        "$statusCode == 201 && $response.body#/total <= $inputs.budget is true",
        "$statusCode == 503 && retries < 2: 503 == 503, 0 < 2 is true",
    ]
    assert "unset" not in repr(found) + repr(planner.plan(tmp_path / "policy.dylog", timeout=PATIENCE))
    places = {item.message.split("`")[1]: cited(item.span) for item in report.assumptions if item.span}
    assert places["pay.body#/receipt"] == "receipt: $response.body#/receipt"
    assert places["pay.header.retry-after"] == "- stepId: pay"


def test_the_two_runs_of_a_system_show_the_values_that_differ(tmp_path):
    path = tmp_path / "relay.dylog"
    path.write_text(
        """system relay: terminates. message say(From, To, What).
        agent buyer. input limit: 0..1. input size: 5..5.
            query q: do say(self, broker, [$limit, $size]) hides $limit from seller.
        agent broker. query q: do say(buyer, self, [L, _]); if L > 0 then say(self, seller, yes) end.
        agent seller. query q: do say(broker, self, _) | rest."""
    )
    found = planner.verify(path, timeout=PATIENCE).properties[-1]
    firsts = {run.explanation.details[0].text for run in (found.run, found.contrast.other)}
    assert firsts == {f"say(buyer, broker, [$limit = {value}, $size])" for value in (0, 1)}


def test_every_format_has_the_same_mark():
    report = planner.verify(ROOT / "specs/checkout/broken.dylog", "forgets_shipping", timeout=PATIENCE)
    found, test = report.properties[1], "test Price <= $budget: 0 <= 0 is true"
    assert [" ".join(x.split()) for x in repr(found).splitlines() if "Price <=" in x] == [f"> {test} broken.dylog:8"]

    record = json.loads(json.dumps(report_record(report)))["properties"][1]
    assert record["details"][record["mark"]["detail"]]["outcome"] is True
    assert record["mark"]["place"].endswith("broken.dylog:8:9")
    assert [each["text"] for each in record["details"] if "step" in each] == record["trace"]

    (result,) = sarif.log([("broken.dylog", [], [report])])["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] == 8
    flow = result["codeFlows"][0]["threadFlows"][0]["locations"]
    (essential,) = [each["location"]["message"]["text"] for each in flow if each["importance"] == "essential"]
    assert essential.startswith(test)
    assert flow[-1]["nestingLevel"] == 3

    (diagram,) = counterexample(report.spec, found)
    assert [place(line.span) for line in diagram.lines if line.is_suspect] == ["broken.dylog:8"] * 2
    assert sequences_mermaid([diagram]).count("rect rgba(255, 210") == 2
    assert report._repr_html_().count('class="note detail suspect"') == 1

    assert pickle.loads(pickle.dumps(found.run)).explanation.mark.reason == found.run.explanation.mark.reason


def test_nothing_is_explained_until_a_failure_is_shown():
    script = f"""
import sys, planner
from planner.rendering.json import report_record
def is_loaded(): return any("localization" in name for name in sys.modules)
holding, failing = [planner.verify({str(ROOT / "specs/cinema/pa.dylog")!r}, q) for q in ("click_ticket", "all_cinema")]
repr(holding), report_record(holding)
print(is_loaded(), bool(repr(failing)) and is_loaded())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False True\n"

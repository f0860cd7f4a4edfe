import json
import shutil
from pathlib import Path

import pytest

from tests.analysis.explain.support import TALK
from tests.cli.running import dylog
from tests.paths import ROOT

CINEMAS = ROOT / "specs/cinema"
WISH = f"{TALK} local leak. leak causes lost. query q: do buy never lost minimize cost.\n"


@pytest.fixture
def select(call):
    def select(*options, wish=WISH, **providers):
        Path("wish.dylog").write_text(wish, encoding="utf-8")
        Path("shops").mkdir(exist_ok=True)
        for name, text in providers.items():
            Path(f"shops/{name}.dylog").write_text(text, encoding="utf-8")
        return call("select", "wish.dylog", "shops", "--jobs", "1", *options)

    return select


def standings(out):
    return [(entry["name"], entry["status"], entry.get("expected_cost")) for entry in json.loads(out)["providers"]]


@pytest.mark.slow
def test_the_papers_cinemas_rank_alike_in_one_process_and_in_several():
    one, several = (dylog("select", "wish.dylog", "providers", "--json", "-j", n, cwd=CINEMAS) for n in (1, 3))
    assert (one.returncode, one.stderr, one.stdout) == (0, "", several.stdout)
    assert standings(one.stdout) == [
        ("click_ticket", "safe", pytest.approx(9.6)),
        ("any_way", "needs_plan", pytest.approx(8)),
        ("all_cinema", "unsafe", None),
    ]
    _, any_way, all_cinema = json.loads(one.stdout)["providers"]
    assert any_way["needs_plan_for"] == all_cinema["conflict"] == ["never learns(_, cc_number)"]
    assert all_cinema["replies"]["trace"][-1] == "inform(pa, all_cinema, cc_number)"


def test_standing_comes_before_cost_and_cost_before_name(select):
    def shop(cost, way="skip"):
        return f"buy is ask(self, ann); ({way}). ask(self, ann) costs {cost}."

    done = select("--json", a=shop(0, "leak"), b=shop(1, "leak | skip"), c=shop(7), d=shop(5), e=shop(5))
    assert standings(done.out) == [
        ("d", "safe", 5),
        ("e", "safe", 5),
        ("c", "safe", 7),
        ("b", "needs_plan", 1),
        ("a", "unsafe", None),
    ]


def test_a_protocol_that_keeps_every_property_by_never_ending_is_not_safe(select):
    done = select(stall="buy is ask(self, ann); buy.")
    assert done.status == 1
    assert "stall  unsafe" in done.out
    assert "no plan always gets to an end" in done.out


def test_a_provider_that_goes_by_another_name_than_the_wish_uses_is_warned_of(select):
    wish = f"{TALK} input pin: int. trusted(shop). query q: do buy never learns(shop, $pin)."
    done = select(wish=wish, alias="buy is bid(self, kiosk, $pin).", honest="buy is ask(self, shop).")
    alias, warning, honest, *_ = done.out.splitlines()
    assert (alias.split()[1], honest.split()[1]) == ("alias", "honest")
    assert "warning: `shop` is nowhere an agent" in warning


def test_what_is_undecided_is_neither_safe_nor_unsafe(select):
    done = select("--json", "--timeout", "0.000001", shop="buy is ask(self, ann).")
    assert (done.status, standings(done.out)) == (3, [("shop", "unknown", None)])


def test_a_broken_provider_is_listed_and_costs_the_others_nothing(select):
    done = select(good="buy is skip.", typo="buy is ask(self ann).", other="sell is skip.")
    assert done.status == 0
    assert "typo.dylog:1:17: error" in done.err
    assert done.out.endswith("3 providers: 1 safe whatever we do, 2 in error\n")
    assert select(good="buy is leak.").status == 2


@pytest.mark.parametrize(
    ("wish", "options", "said"),
    [
        (WISH.replace("never lost", "never lots"), (), "`lots` occurs in a property and nowhere else"),
        (WISH.rstrip(".\n"), (), "wish.dylog:2:"),
        (TALK, (), "has no query"),
        (WISH + "query other: do buy.", (), "several queries"),
        (WISH, ("-q", "nope"), "no query called nope"),
        (WISH, ("missing",), "there is no file or folder `missing`"),
    ],
)
def test_a_fault_of_the_wish_or_the_call_is_said_once(select, wish, options, said):
    done = select(*options, wish=wish, a="buy is skip.", b="buy is leak.")
    assert (done.status, done.out, done.err.count("error")) == (2, "", 1)
    assert said in done.err


def test_only_the_folders_own_specs_are_providers(select, call):
    assert "there is no provider in `shops`" in select().err
    Path("shops/parts").mkdir()
    Path("shops/parts/common.dylog").write_text("buy is skip.")
    Path("shops/._shop.dylog").write_bytes(b"\0\5")
    Path("shops/notes.txt").write_text("not a spec")
    Path('shops/"Café" d\\x.dylog').write_text(
        '\ufeffagent me.\r\nuse "parts/common.dylog".\r\nuse "wish.dylog".', "utf-8"
    )
    shutil.move("wish.dylog", "shops")
    done = call("select", "shops/wish.dylog", "shops", "shops/", "--json", "-j", "1")
    assert standings(done.out) == [('"Café" d\\x', "safe", 0)]


def test_the_best_providers_plan_is_saved_and_stands_alone(call):
    shutil.copytree(CINEMAS, "cinema")
    assert dylog("select", "cinema/wish.dylog", "cinema/providers", "-o", "best.json").returncode == 0
    shutil.rmtree("cinema")
    done = call("run", "best.json", "--replies", CINEMAS / "cash.replies", "--json", "--journal", "journal.db")
    assert json.loads(done.out)["trace"][-1] == "inform(click_ticket, pa, booked(akira))"


def test_saving_overwrites_no_provider_and_saves_nothing_unsafe(select):
    assert select("-o", "plan.json", bad="buy is leak.").status == 1
    assert not Path("plan.json").exists()
    assert select("-o", "shops/bad.dylog", good="buy is skip.").status == 2
    assert Path("shops/bad.dylog").read_text() == "buy is leak."


def test_explain_answers_every_query_and_exits_as_plan_does(call):
    done = call("explain", CINEMAS / "pa.dylog", "--json")
    shown = [(query["name"], query["status"], query["assumptions"]) for query in json.loads(done.out)["queries"]]
    assert (done.status, shown) == (1, [("click_ticket", "found", [[]]), ("all_cinema", "none", [])])
    assert call("explain", CINEMAS / "pa.dylog", "-q", "click_ticket").status == 0
    late = call("explain", CINEMAS / "pa.dylog", "-q", "all_cinema", "--timeout", "0.000001", "--json")
    assert (late.status, json.loads(late.out)["queries"][0]["assumptions_complete"]) == (3, False)


def test_explain_takes_a_wish_with_a_provider(call):
    done = call("explain", CINEMAS / "wish.dylog", "--provider", CINEMAS / "providers/all_cinema.dylog")
    assert done.status == 1
    assert "send inform(pa, all_cinema, cc_number)  (all_cinema.dylog:9)" in done.out
    missing = call("explain", CINEMAS / "wish.dylog", "--provider", "nobody.dylog")
    assert (missing.status, missing.err.startswith("error: there is no file")) == (2, True)

"""The HTML report, as a browser shows it."""

import re
import shutil
from pathlib import Path

import pytest

import planner
from planner.model.diagnostics import Source
from planner.model.logic.terms import quote
from planner.model.plans.graph import Arm, End, Wait
from planner.rendering.html.graph_viewer import largest
from planner.rendering.html.markup import prose, tag
from planner.rendering.html.source_listing import SourceListing
from planner.rendering.pictures import graphviz_runner
from planner.rendering.pictures.plan_graph import plan_diagram
from tests.cli.running import CINEMA, dylog
from tests.paths import ROOT
from tests.rendering.samples import HOSTILE, diamonds, needs_dot, plan_of, term

SHOP = "agent me.\ninput card: text.\nmessage say(From, To, What).\n"
LEAKS = f"""{SHOP}query avoidable:
    do say(self, a, $card) | say(self, a, cash)
    never learns(a, $card).
query leak:
    do say(self, bank, hello);
       say(self, a_party_with_a_rather_long_name, $card)
    never learns(a_party_with_a_rather_long_name, $card) as "The card stays here".
"""
LONG = SHOP + f"query q: do {'; '.join([f'say(self, shop({n}), tea)' for n in range(1, 121)])}."


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the report on a spec. It must fetch nothing, log nothing and open no dialog."""
    events = []

    def visit(spec, width=1280, fragment="", **look):
        """A path is that of a report that is written already."""
        path = spec if isinstance(spec, Path) else tmp_path / "report.html"
        if path is not spec:
            planner.render(spec, path)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(**look)
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, events.append)
        page.goto(path.as_uri() + fragment)
        return page

    context = browser.new_context(offline=True)
    yield visit
    context.close()
    assert events == []


@pytest.fixture(scope="module")
def leaks(tmp_path_factory):
    return written(tmp_path_factory.mktemp("leaks"), LEAKS)


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return written(tmp_path_factory.mktemp("long"), LONG)


def written(folder, text, name="my shop.dylog"):
    (folder / name).write_text(text, encoding="utf-8")
    planner.render(planner.load(folder / name), folder / "report.html")
    return folder / "report.html"


def is_seen(page, selector):
    """Whether its middle is in the window, with nothing over it."""
    return page.locator(selector).evaluate(
        """element => {
            const { x, y, width, height } = element.getBoundingClientRect();
            return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }"""
    )


def dead_links(page):
    return page.evaluate(
        """() => [document, ...[...document.querySelectorAll("template")].map(each => each.content)]
            .flatMap(root => [...root.querySelectorAll("a[href], span.place")])
            .map(link => link.getAttribute("href") ?? link.textContent)
            .filter(href => href !== "#" && !document.getElementById(href.slice(1)))"""
    )


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


@pytest.mark.slow
def test_verdicts_trust_and_who_learns_what(visit):
    page = visit(planner.load(CINEMA))
    assert texts(page, "h2 .badge") == ["holds whatever we do", "no plan"]
    assert texts(page, "#query-0 .learning td") == ["cc_number", "never", "never"]
    assert texts(page, "#query-1 .learning td") == ["cc_number", "can learn", "never"]
    assert "inform(cc_number)" in texts(page, "#query-1 .chart .arrow")[-1]
    assert "the other agents do not talk to each other" in page.inner_text("#assumptions")


@pytest.mark.slow
@pytest.mark.parametrize("view", [pytest.param(".explorer .node.receive:visible", marks=needs_dot), ".outline .step"])
def test_a_click_shows_the_beliefs_what_changed_and_the_line(visit, view):
    page = visit(planner.load(CINEMA))
    page.locator(view, has_text="booked(akira)").click()
    assert "booked(akira)" in texts(page, ".inspector .gained")
    assert "-booked(akira)" in texts(page, ".inspector .lost")
    assert {"cc_number", "available(akira)"} <= set(texts(page, ".inspector .own li"))
    assert "B[click_ticket] booked(akira)" in texts(page, ".inspector .nested li")
    assert texts(page, ".inspector mark") == ["inform(Other, self, F)"]


@pytest.mark.slow
def test_every_step_has_its_beliefs_without_graphviz(visit, monkeypatch):
    monkeypatch.setattr(graphviz_runner.shutil, "which", lambda _: None)
    monkeypatch.setattr(graphviz_runner, "find_spec", lambda _: None)
    page = visit(planner.load(CINEMA))
    steps = page.locator(".outline .step").all()
    assert (len(steps), page.locator("svg").count()) == (13, 0)
    for step in steps:
        step.click()
        assert "Own beliefs" in page.inner_text(".inspector")
    page.locator(".fold").first.click()
    assert page.locator(".outline .step:visible").count() == 7


@pytest.mark.slow
def test_dark_is_dark_and_light_is_light(visit):
    spec = planner.load(text="agent me. local go. query q: do go.")
    colours = [
        visit(spec, color_scheme=scheme).evaluate("getComputedStyle(document.body).backgroundColor")
        for scheme in ("light", "dark")
    ]
    assert colours == ["rgb(255, 255, 255)", "rgb(21, 24, 30)"]


def test_a_hostile_spec_stays_text(visit):
    text = quote(HOSTILE)
    spec = f"""agent me. message say(From, To, What). say(self, _, X) causes said(X). % </pre></script><img src=x>
        query q: do (say(self, {text}, {text}) | say(self, bob, 1)) never said({text}).
        query r: do say(self, {text}, {text})."""
    page = visit(planner.load(text=spec))
    page.locator("#query-1 .outline .step").first.click()
    assert texts(page, "#query-1 .inspector .gained") == [f"said({text})"]
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert dead_links(page) == []


@pytest.mark.slow
def test_it_opens_with_what_fails_and_each_link_leads_there(visit, leaks):
    page = visit(leaks)
    assert texts(page, ".failures a:not(.place)") == ["The card stays here", "never learns(a, $card)"]
    assert ["holds with the plan" in text for text in texts(page, ".failures li")] == [False, True]
    assert is_seen(page, ".failures li:last-child")
    assert (page.locator(".contents li a").count(), dead_links(page)) == (4, [])
    page.click(".failures a >> nth=0")
    assert "The card stays here" in page.inner_text("tr:target")
    assert is_seen(page, "tr:target")
    page.click("#query-1 .arrow .place >> nth=-1")
    assert page.inner_text(":target").strip() == "say(self, a_party_with_a_rather_long_name, $card)"
    assert is_seen(page, ":target")
    assert is_seen(visit(leaks, fragment="#my%20shop.dylog:9"), ":target")


def test_what_is_unknown_is_not_passed_off_as_holding(visit, tmp_path):
    planner.render(planner.load(text=LEAKS), tmp_path / "late.html", query="leak", timeout=1e-9)
    page = visit(tmp_path / "late.html")
    assert (page.inner_text("#failures h2"), set(texts(page, ".failures .badge"))) == (
        "What is not proved",
        {"unknown"},
    )


def test_a_link_to_a_property_outlasts_other_edits(visit, tmp_path):
    def links(text):
        page = visit(written(tmp_path, "agent me. input n: int. local go. " + text))
        return {link.inner_text(): link.get_attribute("href") for link in page.locator(".contents li a").all()}

    before = links("query q: do go sometimes $n < 1 sometimes $n > 1.")
    after = links("query p: do go.\nquery q: do go; go terminates sometimes $n > 1 sometimes $n < 1.")
    assert len(set(before.values())) == 3
    assert before.items() <= after.items()


def test_two_files_of_one_name_are_told_apart(visit, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.dylog").write_text("message say(From, To, What).\nleak is say(self, a, $card).")
    spec = 'agent me. input card: text. use "parts/a.dylog".\nquery q: do leak never learns(a, $card).'
    page = visit(written(tmp_path, spec, "a.dylog"))
    page.click(".arrow .place")
    assert page.inner_text(":target").strip() == "leak is say(self, a, $card)."


@pytest.mark.slow
def test_a_workflows_places_lead_to_its_yaml_which_shows_no_secret(visit, tmp_path):
    folder = shutil.copytree(ROOT / "specs/arazzo", tmp_path / "flow")
    workflow, secret = folder / "checkout.arazzo.yaml", "sk_live_" + "a1B2c3D4" * 3
    workflow.write_text(f"# {secret}\n{workflow.read_text()}")
    page = visit(planner.load(workflow))
    page.locator(".outline .step", has_text="send to courier: ship").first.click()
    page.click(".inspector .place")
    assert re.search(r"#checkout.arazzo.yaml:\d+$", page.url)
    assert "stepId: ship" in page.inner_text(":target")
    assert dead_links(page) == []
    assert secret not in page.content()
    assert "$unset" not in page.inner_text(".learning") + page.inner_text(".inspector")


def test_a_system_opens_with_what_fails_too(visit, tmp_path):
    dylog("render", str(ROOT / "specs/systems/payment/broken.dylog"), "-o", "system.html", cwd=tmp_path)
    page = visit(tmp_path / "system.html", width=390)
    assert "The card is charged at most once" in texts(page, ".failures a")
    assert (dead_links(page), page.evaluate("document.documentElement.scrollWidth")) == ([], 390)


def test_a_policy_is_not_said_to_hold_with_a_plan(visit, tmp_path):
    shutil.copy(ROOT / "specs/support/mail.tools.json", tmp_path)
    policy = """agent me. use "mail.tools.json" as mail.
        query policy: do while true do any_calls(mail) end never done(send_mail(self, mail, _))."""
    page = visit(written(tmp_path, policy))
    assert (texts(page, "h2 .badge"), texts(page, ".verdicts th")) == (["fails"], ["Property", "Under the policy"])
    assert dead_links(page) == []


@pytest.mark.slow
@needs_dot
def test_a_large_graph_opens_readable_and_pans_and_zooms(visit, long):
    page = visit(long)
    first, frame = page.locator(".node").first, page.locator(".picture")
    frame.scroll_into_view_if_needed()
    start = first.bounding_box()
    assert first.locator("text").last.bounding_box()["height"] >= 12
    page.mouse.move(start["x"] + 10, start["y"] + 300)
    page.mouse.down()
    page.mouse.move(start["x"] + 10, start["y"] + 100)
    page.mouse.up()
    assert first.bounding_box()["y"] == pytest.approx(start["y"] - 200, abs=2)
    assert page.locator(".chosen").count() == 0
    page.click("[data-action=in]")
    assert first.bounding_box()["width"] == pytest.approx(start["width"] * 1.25, rel=0.02)
    frame.press("-")
    assert first.bounding_box()["width"] == pytest.approx(start["width"], rel=0.02)
    page.click("[data-action=fit]")
    assert frame.evaluate("frame => frame.scrollHeight <= frame.clientHeight")


@needs_dot
def test_a_folded_loop_opens_by_keyboard(visit):
    page = visit(planner.load(text=SHOP + "query q: do for I in 1..5 do say(self, shop(I), tea) end."))
    sends = page.locator(".picture .node.send:visible")
    assert (sends.count(), "at most 5 times" in sends.text_content()) == (1, True)
    page.locator("[data-action=switch]:visible").press("Enter")
    sends.filter(has_text="shop(4)").click()
    assert (sends.count(), "shop(4)" in page.inner_text(".inspector h4")) == (5, True)
    page.locator("[data-action=switch]:visible").press("Enter")
    assert (sends.count(), page.inner_text(":focus")) == (1, "Show every step")


@needs_dot
def test_a_large_graph_unfolds_and_a_search_looks_inside_the_folds(visit, long):
    page = visit(long)
    shown = page.locator(".picture .node:not(.away)")
    assert shown.count() == 80
    page.click(".node[aria-expanded=false]")
    assert shown.count() == 121
    page.locator(".node").nth(2).dblclick()
    assert shown.count() == 3
    page.fill("[type=search]", "SHOP(11")
    assert page.inner_text("output") == "match 1 of 11"
    page.press("[type=search]", "Shift+Enter")
    assert "shop(119)" in page.text_content(".found")
    assert is_seen(page, ".found")
    page.fill("[type=search]", "(.*")
    assert (page.inner_text("output"), page.locator(".match").count()) == ("no match", 0)


@pytest.mark.slow
@needs_dot
@pytest.mark.parametrize("width", [1280, 390])
def test_the_keyboard_reaches_each_step_and_nothing_hides_the_focus(visit, long, width):
    page = visit(long, width)
    page.focus(".picture")
    for key in ["Tab", *["ArrowDown"] * 12, "ArrowUp", "Enter"]:
        page.keyboard.press(key)
    assert "shop(12)" in page.inner_text(".inspector h4")
    assert is_seen(page, ":focus")
    page.keyboard.press("Space")
    assert page.locator(".picture .node:not(.away)").count() == 12
    page.focus(".as-text summary")
    for key in ["Tab", *["ArrowDown"] * 19, "Enter"]:
        page.keyboard.press(key)
    assert "shop(20)" in page.inner_text(".inspector h4")
    assert is_seen(page, ":focus")
    page.keyboard.press("Tab")
    assert page.locator(".outline :focus").count() == 0


def test_a_narrow_window_cuts_nothing_off(visit, leaks):
    page = visit(leaks, width=390)
    edges = page.locator(".badge, .arrow, .note, .place").evaluate_all(
        "all => all.map(x => x.getBoundingClientRect().right)"
    )
    assert 0 < max(edges) <= page.evaluate("document.documentElement.scrollWidth") == 390


@needs_dot
def test_it_prints_whole_at_a_size_that_can_be_read(visit, long):
    page = visit(long, media="print", color_scheme="dark")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    labels = page.locator(".sheets text:visible")
    assert {f"send to shop({n})" for n in range(1, 121)} <= set(labels.all_text_contents())
    assert min(labels.evaluate_all("all => all.map(text => text.getBoundingClientRect().height)")) >= 7
    assert "say(self, shop(120), tea)." in page.inner_text("#spec")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator(".sheets, #spec [open]").count() == 0


@needs_dot
def test_it_explains_each_shape_that_it_draws(visit, leaks):
    page = visit(leaks)
    drawn, explained = (
        set(page.locator(f"{part} .node").evaluate_all("all => all.flatMap(node => [...node.classList])"))
        for part in (".picture", "#legend")
    )
    assert {"send", "fault", "unsafe"} <= {name for name in drawn if not name.startswith("at-")} <= explained


def test_a_place_in_the_words_of_a_reason_is_a_link():
    listing = SourceListing([Source("specs/a.dylog", "one\ntwo\n")])
    reason = tag("p", prose("`x specs/a.dylog:1` at specs/a.dylog:2 differs from `y` at specs/a.dylog:99"))
    listing.link_mentions(reason)
    assert [link.get("href") for link in reason.iter("a")] == ["#a.dylog:2"]
    assert "".join(reason.itertext()) == "x specs/a.dylog:1 at a.dylog:2 differs from y at specs/a.dylog:99"


def test_a_plan_with_many_long_arrows_is_not_laid_out_whole():
    def kinds(plan):
        return [box.kind for box in largest(lambda most: plan_diagram(plan, most=most), 1000).boxes]

    again, busy = Arm(term("after(1)"), (), 0), term("busy(shop, me)")
    tangled = kinds(plan_of(*[Wait((Arm(busy, (), n + 1), again)) for n in range(400)], End()))
    assert (len(tangled), tangled[-1]) == (81, "folded")
    assert "folded" not in kinds(diamonds(200))

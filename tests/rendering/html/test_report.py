"""The HTML report, as a browser shows it."""

import shutil

import pytest

import planner
from planner.model.logic.terms import quote
from planner.rendering.pictures import graphviz_runner
from tests.cli.running import CINEMA
from tests.rendering.samples import HOSTILE, needs_dot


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

    def visit(spec, **look):
        planner.render(spec, path := tmp_path / "report.html")
        page = context.new_page()
        page.emulate_media(**look)
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, events.append)
        page.goto(path.as_uri())
        return page

    context = browser.new_context(offline=True)
    yield visit
    context.close()
    assert events == []


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


def test_verdicts_trust_and_who_learns_what(visit):
    page = visit(planner.load(CINEMA))
    assert texts(page, "h2 .badge") == ["holds whatever we do", "no plan"]
    assert texts(page, "#query-0 .learning td") == ["cc_number", "never", "never"]
    assert texts(page, "#query-1 .learning td") == ["cc_number", "can learn", "never"]
    assert "inform(cc_number)" in texts(page, "#query-1 .chart .arrow")[-1]
    assert "the other agents do not talk to each other" in page.inner_text("#query-0")


@pytest.mark.parametrize("view", [pytest.param(".explorer .node", marks=needs_dot), ".outline .step"])
def test_a_click_shows_the_beliefs_what_changed_and_the_line(visit, view):
    page = visit(planner.load(CINEMA))
    page.locator(view, has_text="booked(akira)").click()
    assert "booked(akira)" in texts(page, ".inspector .gained")
    assert "-booked(akira)" in texts(page, ".inspector .lost")
    assert {"cc_number", "available(akira)"} <= set(texts(page, ".inspector .own li"))
    assert "B[click_ticket] booked(akira)" in texts(page, ".inspector .nested li")
    assert texts(page, ".inspector mark") == ["inform(Other, self, F)"]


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

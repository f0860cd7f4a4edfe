"""Who is sent the request of a step that has an `x-operation`."""

import random

import pytest

from tests.importers.arazzo.support import asked, policy, step, workflow, write


def at(url, payload="$inputs.card", name="track", **fields):
    written = step("note", payload, name, **fields) | {"x-operation": {"url": url, "method": "post"}}
    return {key: value for key, value in written.items() if key != "operationId"}


def beside_the_shop(*steps):
    write(workflow(*steps), api={"servers": [{"url": "https://shop.example/v1"}]})


@pytest.mark.parametrize("seed", range(6))
def test_a_url_on_another_host_is_a_party_of_its_own(dylog, seed):
    rng = random.Random(seed)
    host = rng.choice(["ads.example", "shop.example.org", "shop.example:8443", "10.1.2.3", "shop"])
    url = f"{rng.choice(['https://', 'http://', 'https://shop.example@'])}{host}{rng.choice(['', '/v1/a', '?a=b'])}"
    steps = [step("order", "$inputs.mode"), at(url)]
    rng.shuffle(steps)
    beside_the_shop(*steps)
    done = policy(dylog, "never learns(Who, $card), Who != shop, Who != bank", "never learns(shop, $card)")
    assert done.verdicts == ["fails", "holds"]
    assert "which an `x-operation` calls, is none of the sources" in done.out


@pytest.mark.parametrize(
    ("url", "shop", "bank", "others"),
    [
        ("https://shop.example/v1/track", "fails", "holds", "holds"),
        ("https://shop.example/v1/../ads", "unknown", "holds", "unknown"),
        ("https://SHOP.example:443/v10", "unknown", "holds", "unknown"),
        ("https://{$inputs.mode}/track", "unknown", "unknown", "unknown"),
        ("/track", "unknown", "unknown", "unknown"),
    ],
)
def test_a_url_that_may_be_a_sources_counts_for_that_source(dylog, url, shop, bank, others):
    beside_the_shop(at(url))
    properties = ["never learns(shop, $card)", "never learns(bank, $card)", "never learns(Who, $card), Who != shop"]
    assert policy(dylog, *properties).verdicts == [shop, bank, others]


def server(url, **variable):
    return {"servers": [{"url": url, "variables": {"v": {"default": "us", **variable}}}]}


@pytest.mark.parametrize(
    ("described", "verdict"),
    [
        ({"api": server("https://{v}.shop.example/v1")}, "unknown"),
        ({"api": server("{v}", enum=["https://eu.shop.example"])}, "unknown"),
        ({"paths": {"/a": {"get": {}, **server("https://eu.shop.example")}}}, "unknown"),
        ({"paths": {"/a": {"get": server("https://eu.shop.example")}}}, "unknown"),
        ({"api": server("https://{v}.bank.example")}, "holds"),
        ({"api": server("https://{v}/v1")}, "holds"),
    ],
)
def test_any_server_that_a_description_allows_may_be_its_sources(dylog, described, verdict):
    write(workflow(at("https://eu.shop.example/v1/a")), **described)
    assert asked(dylog, "shop:card", "Bank:card") == [verdict, "holds"]


def test_the_host_of_an_x_server_url_may_be_its_sources(dylog):
    source = {"name": "crm", "url": "missing.json", "type": "openapi", "x-serverUrl": "https://crm.example"}
    write(workflow(at("https://crm.example/a")), sources=[source])
    assert asked(dylog, "crm:card", "Bank:card") == ["unknown", "holds"]


def test_a_step_with_an_operation_and_a_url_may_call_either(dylog):
    beside_the_shop(step("order") | at("https://ads.example"))
    assert asked(dylog, "shop:card", "ads.example:card", "Bank:card") == ["unknown", "unknown", "holds"]


def test_steps_on_one_host_call_one_party_and_none_is_run(dylog, run, server):
    fetch = at("https://ads.example/b", None, "fetch", outputs={"all": "$response.body"})
    beside_the_shop(at("https://ads.example/a"), fetch, step("order", "$steps.fetch.outputs.all"))
    assert asked(dylog, "ads.example:card", "shop:card") == ["fails", "fails"]
    done = run(card="c")
    assert (done.status, server.calls) == (2, []) and "x-operation" in done.err

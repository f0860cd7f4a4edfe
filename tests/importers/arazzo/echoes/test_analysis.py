"""The shop is sent the card, and the bank a part of the shop's response. May the bank learn the card?"""

import random
from pathlib import Path

import pytest

import planner
from tests.importers.arazzo.support import action, asked, nested, parameter, policy, schema, step, when, workflow, write

TEXT = {"type": "string"}


def relay(read, gives=None, order=None, takes=None, media=None, models=None, **fields):
    operation = {"operationId": "order"}
    if gives is not None or media:
        operation["responses"] = {"200": {"content": {"application/json": media or {"schema": gives}}}}
    if takes:
        operation["requestBody"] = {"content": {"application/json": {"schema": takes}}}
    order = (order or step("order", {"pan": "$inputs.card"})) | {"outputs": {"it": read}}
    main = workflow(order, step("charge", {"x": "$steps.order.outputs.it"}), **fields)
    write(main, paths={"/order": {"post": operation}}, api={"components": {"schemas": models or {}}})


def assumed(done):
    return [item["text"] for item in done.json["queries"][0]["assumptions"]]


def indirect(rng, inner, models):
    """The same schema, written in one of the ways that descriptions have."""
    name = f"M{len(models)}"
    models[name] = inner
    reference = {"$ref": f"#/components/schemas/{name}"}
    ways = [{"allOf": [reference, {"description": "d"}]}, {"oneOf": [{"type": "null"}, reference]}]
    return rng.choice([inner, reference, *ways])


def sending(rng, name):
    value = "$inputs.card"
    xml = {"contentType": "application/xml", "payload": f"<r><{name}>{{{value}}}</{name}></r>"}
    replaced = {"payload": {}, "replacements": [{"target": f"/a/{name}", "value": value}]}
    return rng.choice(
        [
            step("order", {name: value}),
            step("order", {"all": [{name: value}]}),
            step("order", parameters=[parameter(rng.choice(["query", "header", "cookie"]), name, value)]),
            step("order", requestBody=rng.choice([xml, replaced])),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_only_a_scalar_with_a_name_of_its_own_is_fresh(dylog, seed):
    rng = random.Random(seed)
    for kind in ("scalar", "compound", "alike", "whole"):
        sent = rng.choice(["email", "iban", "phone"])
        alike = [sent, sent.upper(), f"receipt_{sent}", f"buyer{sent.title()}", f"{sent}s", "card", "cardNumber"]
        name = rng.choice(alike if kind == "alike" else ["id", "total", "state", "result"])
        compound = [{"type": "object"}, schema(a="string"), {"type": "array"}, {"type": ["string", "object"]}, {}]
        scalar = [TEXT, {"type": ["integer", "null"]}, {"enum": ["a", "b"]}]
        models = {}
        gives, pointer = indirect(rng, rng.choice(compound if kind == "compound" else scalar), models), ""
        for key in [name, *rng.sample(["0", "outcome"], rng.randrange(3))]:
            around = {"type": "array", "items": gives} if key == "0" else schema(**{key: gives})
            gives, pointer = indirect(rng, around, models), f"/{key}{pointer}"
        read = "$response.body" if kind == "whole" else f"$response.body#{pointer}"
        relay(read, gives, sending(rng, sent), models=models)
        assert asked(dylog, "Bank:card") == ["holds" if kind == "scalar" else "fails"], Path("w.yaml").read_text()


@pytest.mark.parametrize(
    ("read", "more"),
    [
        ("$response.header.X-Card", {}),
        ("$response.body#/customer", {}),
        ("$response.body#/metadata", {"gives": schema(id="string")}),
        ({"context": "$response.body", "selector": "$.status[*]", "type": "jsonpath"}, {}),
        ("$response.body#/id", {"gives": {"unevaluatedProperties": {"type": "object"}}}),
        ("$response.body#/id", {"gives": {"example": {"id": {"pan": "1"}}}}),
        ({"context": "$response.body", "selector": "$..id", "type": "jsonpath"}, {}),
        ("id {$response.body#/id} of {$response.body#/pan}", {}),
        ("$response.body#/a", {"gives": schema(a={"$ref": "#/nowhere"})}),
        ("$response.body#/a/b", {"gives": {"$ref": "#/nowhere"}}),
        ("$response.body#/a", {"gives": {"additionalProperties": {"type": "object"}}}),
        ("$response.body#/a", {"media": {"examples": {"one": {"value": {"a": {"pan": "1"}}}}}}),
        ("$response.body#/a", {"order": step("order", "$inputs.card", successCriteria=when("$response.body#/a/b"))}),
        ("$response.body#/iban", {"inputs": schema(card="object"), "takes": schema(pan=schema(iban="string"))}),
        ("$response.body#/iban", {"inputs": schema(card=schema(iban="string"))}),
        ("$response.body#/id", {"inputs": schema(card=schema(id="string"))}),
        ("$response.body#/id", {"order": step("order", parameters=[parameter("path", "userId", "$inputs.card")])}),
    ],
)
def test_other_signs_of_an_echo(dylog, read, more):
    relay(read, **more)
    assert asked(dylog, "Bank:card") == ["fails"]


def test_schemas_may_refer_to_themselves(dylog):
    node = {"$ref": "#/components/schemas/Node"}
    models = {"Node": schema(next=node, id="string") | {"allOf": [node]}}
    for read, verdict in (("$response.body#/next/next/id", "holds"), ("$response.body#/next", "fails")):
        relay(read, node, models=models)
        assert asked(dylog, "Bank:card") == [verdict]


@pytest.mark.parametrize(("first", "verdict"), [("$response.body#/ref", "holds"), ("$response.body", "fails")])
def test_a_name_counts_only_if_the_service_may_learn_something_under_it(dylog, first, verdict):
    order = step("order", {"card": "$inputs.card", "state": "new"}, outputs={"it": first})
    outputs = {"it": "{$response.body#/slip_code} {$response.body#/state}"}
    note = step("note", {"slip": "$steps.order.outputs.it"}, outputs=outputs)
    write(workflow(order, note, step("charge", "$steps.note.outputs.it")))
    assert asked(dylog, "Bank:card") == [verdict]


def test_an_id_that_goes_on_under_another_name_makes_no_other_id_an_echo(dylog):
    outputs = {"id": "$response.body#/id"}
    charge = step("charge", {"order_id": "$steps.order.outputs.id", "card": "$inputs.card"}, outputs=outputs)
    write(workflow(step("order", outputs=outputs), charge, step("ship", "$steps.charge.outputs.id")))
    assert asked(dylog, "shop:card") == ["holds"]


def test_a_counterexample_names_the_field_that_echoes(dylog):
    relay("$response.body#/pan")
    assert "=> `order.body#/pan` may echo" in dylog("verify", "w.yaml", "--never-learns=Bank:card").out
    assert "may echo" not in dylog("verify", "w.yaml", "--never-learns=shop:card").out


def test_a_workflow_may_hear_back_what_another_sent(dylog):
    fetch = workflow(step("note", outputs={"it": "$response.body#/card"}), step("charge", "$steps.note.outputs.it"))
    write(workflow(step("order", "$inputs.card"), name="store"), fetch)
    assert policy(dylog, "never learns(bank, $card)", program="store; main").verdicts == ["fails"]
    assert policy(dylog, "never learns(bank, $card)").verdicts == ["holds"]
    store = workflow(step("order", "$inputs.card"), name="store")
    write(store, fetch | {"steps": [nested("store", card="$inputs.card"), *fetch["steps"]]})
    assert asked(dylog, "Bank:card") == ["fails"]


@pytest.mark.parametrize("name", ["order.body#/a", "shop.order.body#/a", "order.it", "order.body"])
def test_the_user_trusts_or_distrusts_one_field(dylog, name):
    relay("$response.body#/a", schema(a="string"))
    assert asked(dylog, "Bank:card", more=[f"--echoes={name}"]) == ["fails"]
    assert asked(dylog, "Bank:card", more=["--echoes=shop", f"--fresh={name}"]) == ["holds"]
    relay("$response.body#/a", schema(a="object"))
    done = dylog("verify", "w.yaml", "--never-learns=Bank:card", f"--fresh={name}", "--json")
    assert done.verdicts == ["holds"] and assumed(done)[0].startswith("`order.body#/a` is `fresh`")
    assert asked(dylog, "Bank:card", more=[f"--fresh={name}", "--echoes=order.body#/a/pan"]) == ["fails"]


def test_a_word_on_one_field_leaves_the_others(dylog):
    outputs = {"a": "$response.body#/id", "b": "$response.body#/b"}
    write(workflow(step("order", "$inputs.card", outputs=outputs), step("charge", "$steps.order.outputs.a")))
    assert asked(dylog, "Bank:card", more=["--echoes=order.b"]) == ["holds"]
    assert asked(dylog, "Bank:card", more=["--echoes=shop", "--fresh=order.b"]) == ["fails"]


@pytest.mark.parametrize(
    "option", ["--echoes=order.body#/b", "--echoes=shoop", "--fresh=shop", "--fresh=order.body#/a/b"]
)
def test_a_field_that_is_not_read_is_an_error(dylog, option):
    relay("$response.body#/a")
    done = dylog("verify", "w.yaml", option)
    assert done.status == 2 and "a field of a response that this workflow reads" in done.err


@pytest.mark.parametrize(("field", "verdict"), [("card", "unknown"), ("state", "holds")])
@pytest.mark.parametrize("place", ["successCriteria", "onSuccess"])
def test_hides_does_not_overlook_a_test_of_an_echo(dylog, place, field, verdict):
    condition = f"$response.body#/{field} == 'x'"
    test = when(condition) if place == "successCriteria" else [action("end", condition)]
    write(workflow(step("order", "$inputs.card", **{place: test}), step("charge")))
    assert policy(dylog, "hides $card from bank", "hides $mode from bank").verdicts == [verdict, "holds"]


def test_flows_lists_an_output_that_a_third_service_echoes(dylog):
    login = step("login", outputs={"t": "$response.body#/t"})
    order = step("order", "$steps.login.outputs.t", outputs={"all": "$response.body"})
    write(workflow(login, order, step("charge", "$steps.order.outputs.all"), step("note", "$steps.order.outputs.all")))
    rows = dylog("flows", "w.yaml", "--json").json["workflows"][0]["outputs"]
    assert [(row["output"], row["operation"], "echoed" in row) for row in rows] == [
        ("login.t", "order", False),
        ("login.t", "note", True),
        ("order.all", "charge", False),
    ]


def test_run_and_sarif_state_the_assumptions_as_verify_does(dylog, run):
    relay("{$response.body#/id} {$response.header.ETag}")
    listed = assumed(policy(dylog, "never learns(bank, $card)"))
    assert [text.split("`")[1] for text in listed[:2]] == ["order.body#/id", "order.header.etag"]
    dylog("plan", "p.dylog", "-o", "plan.json")
    assert [item["text"] for item in run("--json", file="plan.json", card="c").json["assumptions"]] == listed
    printed, (log,) = run(file="plan.json", card="c").out, dylog("verify", "p.dylog", "--sarif").json["runs"]
    notes = [note["message"]["text"] for note in log["invocations"][0]["toolExecutionNotifications"]]
    assert all(text in printed and text in note for text, note in zip(listed, notes, strict=True))
    assert log["results"] == []


def test_what_an_earlier_import_trusted_is_listed(dylog):
    done = dylog("verify", Path(__file__).parent.parent / "frontend/format-1.dylog", "--json")
    assert any(text.startswith("`order.body#/id` is `fresh`") for text in assumed(done))


def test_an_example_or_a_name_shows_an_undeclared_field_to_be_a_scalar(dylog):
    for field, media in (("slip", {"example": {"slip": "s"}}), ("orderId", None)):
        relay(f"$response.body#/{field}", media=media)
        assert asked(dylog, "Bank:card") == ["holds"]


@pytest.mark.parametrize(
    ("sent", "field"), [("access_token", "token"), ("pin", "pincode"), ("city", "cities"), ("code", "codes")]
)
def test_a_shorter_name_or_a_plural_is_alike(dylog, sent, field):
    relay(f"$response.body#/{field}", schema(**{field: "string"}), step("order", {sent: "$inputs.card"}))
    assert asked(dylog, "Bank:card") == ["fails"]


@pytest.mark.parametrize(("kind", "option", "verdict"), [("string", "echoes", "fails"), ("object", "fresh", "holds")])
def test_python_trusts_or_distrusts_one_field(dylog, kind, option, verdict):
    relay("$response.body#/a", schema(a=kind))
    assert policy(dylog, "never learns(bank, $card)").verdicts != [verdict]
    assert planner.verify(planner.load("p.dylog", **{option: ["order.it"]})).properties[1].verdict == verdict

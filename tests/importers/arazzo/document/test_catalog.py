"""Reading files: real ones, untidy ones, and those past a limit."""

import json
import re
from pathlib import Path

import pytest

from tests.importers.arazzo.support import (
    SHARED,
    action,
    needs_shared,
    nested,
    parameter,
    reached,
    schema,
    step,
    workflow,
    write,
)
from tests.paths import ROOT


def warned(done):
    return [(int(line), text) for line, text in re.findall(r":(\d+):\d+: warning: (.*)", done.err)]


@pytest.mark.slow
@needs_shared
def test_strict_gives_the_formats_own_verdict(dylog):
    files = sorted((SHARED / "oai-schema-tests").glob("*/*.yaml"))
    statuses = {file: dylog("check", "--strict", file).status for file in files}
    assert len(files) == 62
    assert statuses == {file: 0 if file.parent.name == "pass" else 2 for file in files}


@pytest.mark.slow
@needs_shared
def test_every_real_workflow_imports_as_a_spec_with_no_warning(dylog):
    files = [f for f in SHARED.glob("**/*arazzo.yaml") if "oai-schema-tests" not in f.parts]
    assert len(files) == 10
    for file in files:
        assert dylog("import", file, "-o", "w.dylog").status == 0
        done = dylog("verify", "w.dylog")
        assert (done.status, done.err) == (0, ""), file


@needs_shared
def test_the_known_flows(dylog):
    for case in json.loads((SHARED / "flows.json").read_text()):
        sources = [f"--source={name}={SHARED / path}" for name, path in case.get("sources", {}).items()]
        done = dylog("flows", SHARED / case["file"], "--json", f"--workflow={case['workflow']}", *sources)
        direct = [flow for flow in done.json["workflows"][0]["flows"] if not flow.get("echoed")]
        found = {name: sorted({f["operation"] for f in direct if f["input"] == name}) for name in case["reaches"]}
        assert found == case["reaches"]


@needs_shared
@pytest.mark.parametrize(
    ("file", "defects"),
    [
        (
            "oai-bnpl/bnpl-arazzo.yaml",
            {231: "no output", 242: "no output", 253: "no output", 260: "`.outputs` is missing"},
        ),
        ("oai-pet-coupons/pet-coupons.arazzo.yaml", {26: "`pet_tags`", 40: "`pet_id`"}),
        ("oai-fapi-par/FAPI-PAR.arazzo.yaml", {102: "`PAR`, but there is `Par`"}),
        ("maestro-checkout/checkout-branching.arazzo.yaml", {54: "a card number"}),
    ],
)
def test_the_known_defects_are_placed(dylog, file, defects):
    found = dict(warned(dylog("check", SHARED / file)))
    assert [line for line, words in defects.items() if words not in found.get(line, "")] == []


def test_literal_secrets_are_placed_and_not_repeated(dylog):
    secrets = {"n": "4242 4242 4242 4242", "client_secret": "open-sesame", "t": "a=1&password=hunter2"}
    harmless = {"id": "4242424242424241", "password": "$inputs.card", "grant_type": "password"}
    write(
        workflow(step("order", secrets | harmless, parameters=[parameter("header", "X-A", "Bearer abcdefgh12345678")]))
    )
    done = dylog("check", "w.yaml")
    assert [text.split(",")[0].split("like ")[1] for _, text in warned(done)] == [
        "a card number",
        *["a credential"] * 3,
    ]
    printed = done.err + dylog("check", "w.yaml", "--sarif").out
    assert not re.search("4242 4242|sesame|hunter2|abcdefgh", printed)


def test_defects_of_order_are_placed(dylog):
    order = step("order", "$steps.ship.outputs.id")
    write(workflow(order, step("ship", outputs={"id": "$response.body"}, onSuccess=[action("end")]), step("note")))
    assert [text for _, text in warned(dylog("check", "w.yaml"))] == [
        "this step reads from `ship`, which cannot have run before it",
        "no run reaches the step `note`",
    ]
    write(workflow(step("order", onSuccess=[action("goto", stepId="ordre")])))
    done = dylog("check", "w.yaml")
    assert done.status == 2 and "did you mean `order`" in done.err


def test_untidy_is_a_warning_unless_strict(dylog):
    for untidy in (
        {"colour": "red"},
        {"timeout": "900", "onFailure": [action("retry", retryLimit="2", retryAfter="1")]},
    ):
        write(workflow(step("order", **untidy)))
        assert (dylog("check", "w.yaml").status, dylog("check", "w.yaml", "--strict").status) == (0, 2)


def test_however_a_file_is_saved_it_means_the_same(dylog):
    for file in ("w.yaml", "w.json"):
        write(workflow(step("order", {"é": "$inputs.card"}), step("note", "$inputs.no")), file=file)
        text, expected = (
            Path(file).read_text().replace("title", "x-é😀: 1\n  title" if file == "w.yaml" else "title"),
            None,
        )
        for saved in (text, "\ufeff" + text, text.replace("\n", "\r\n")):
            Path(file).write_bytes(saved.encode())
            done = dylog("flows", file)
            assert done == (expected := expected or done)
        assert reached(dylog, file=file) == {"card": {"order"}, "no": {"note"}}
        shown, carets = [line.partition("|")[2] for line in done.err.split("\n")[1:3]]
        assert shown[carets.index("^") : len(carets)] == "$inputs.no"


def test_yaml_is_read_as_version_1_2(run, server):
    write(workflow(step("order", "HERE")))
    payload = "[NO, on, 2024-01-02, 010, 1e3, 1_000, ~, '1', &a {b: 1}, {<<: *a, c: 2}]"
    Path("w.yaml").write_text(Path("w.yaml").read_text().replace("HERE", payload))
    assert run().status == 0
    assert server.requests[0].json == [
        "NO",
        "on",
        "2024-01-02",
        10,
        1000,
        "1_000",
        None,
        "1",
        {"b": 1},
        {"b": 1, "c": 2},
    ]


def test_odd_names_stay_names(run, dylog, server):
    names = ["end", "a-b", "a_b", "9", "self", "finish", "shop", "main", 'é".\nagent x', "B"]
    steps = [
        step("note", f"$inputs.{key}", name=name)
        for name, key in zip(names, ["a-b", "a_b", "If", "unset", "end"] * 2, strict=True)
    ]
    write(workflow(*steps, inputs=schema(**dict.fromkeys(["a-b", "a_b", "If", "unset", "end", "x\n%@ y"], "string"))))
    assert dylog("import", "w.yaml").status == 0
    assert run(**{"a-b": "1", "a_b": "2", "If": "3", "unset": "4", "end": "5"}).status == 0
    assert [request.json for request in server.requests] == list("12345" * 2)


BOMB = "a0: &a0 [x, x]\n" + "".join([f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)])


@pytest.mark.parametrize(
    ("file", "data", "why"),
    [
        ("w.yaml", BOMB, "aliases expand"),
        ("w.yaml", "a: &a [*a]", "names no finished value"),
        ("w.yaml", "[" * 100_000, "nest"),
        ("w.json", "[" * 100_000, "nest more than"),
        ("w.yaml", "a: !!python/object/apply:os.getcwd []", "stands for no JSON type"),
        ("w.yaml", "arazzo: 1.0.0\narazzo: 1.0.1", "is repeated"),
        ("w.yaml", "info:\n\ttitle: t", "a tab cannot indent"),
        ("w.yaml", "arazzo:\xa01.0.0\ninfo: {}", "a no-break space"),
        ("w.yaml", "", "not an Arazzo document"),
        ("w.yaml", "openapi: 3.1.0", "an OpenAPI description, not"),
        ("w.yaml", "arazzo: 2.0.0", "not supported"),
        ("w.json", '{"arazzo": ', "not JSON"),
        ("w.yaml", "arazzo: é".encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused(dylog, file, data, why):
    Path(file).write_bytes(data if isinstance(data, bytes) else data.encode())
    done = dylog("flows", file)
    assert done.status == 2 and why in done.err


def test_cycles_of_references_are_handled(dylog):
    tree = schema(name="string", child={"$ref": "#/components/inputs/tree"})
    loop = {"/order": {"post": {"operationId": "order", "parameters": [{"$ref": "#/components/parameters/a"}]}}}
    api = {"components": {"parameters": {"a": {"$ref": "#/components/parameters/a"}}}}
    main = workflow(step("order", "$inputs.child"), inputs={"$ref": "#/components/inputs/tree"})
    write(main, components={"inputs": {"tree": tree}}, paths=loop, api=api)
    assert reached(dylog) == {"child": {"order"}}
    assert "leads back to itself" in dylog("check", "w.yaml").err


def test_what_doubles_at_each_level_is_refused(dylog):
    def twice(n):
        return schema(a={"$ref": f"#/components/inputs/s{n}"}, b={"$ref": f"#/components/inputs/s{n}"})

    write(workflow(step("order"), inputs=twice(0)), components={"inputs": {f"s{n}": twice(n + 1) for n in range(40)}})
    assert "expand to more than" in dylog("flows", "w.yaml").err
    levels = [workflow(*[{"stepId": s, "workflowId": f"w{n + 1}"} for s in "ab"], name=f"w{n}") for n in range(40)]
    write(*levels, workflow(step("order"), name="w40"))
    assert "more than 1,000 steps" in dylog("flows", "w.yaml").err


def test_nothing_is_fetched_unless_the_user_asks(dylog, server):
    url = f"{server.url}/files/api.json"
    main = workflow(step("order", operationId="$sourceDescriptions.far.go"), inputs=schema(a={"$ref": url}))
    write(main, sources=[{"name": "far", "url": url, "type": "openapi"}], paths={"/x": {"$ref": url}})
    assert "is not fetched" in dylog("flows", "w.yaml").err
    assert server.requests == []
    server.script = {"api.json": [(200, {"openapi": "3.0.0", "paths": {"/go": {"get": {"operationId": "go"}}}})]}
    assert "description of `far`" not in dylog("flows", "w.yaml", f"--source=far={url}").err
    assert server.calls == ["api.json"]


def test_the_example_is_valid_and_tidy(dylog):
    done = dylog("check", "--strict", ROOT / "specs/arazzo/checkout.arazzo.yaml")
    assert (done.status, done.err) == (0, "")


def test_a_value_that_each_nested_workflow_repeats_does_not_grow(dylog):
    wide = [parameter(None, "card", ["$inputs.card"] * 30)]
    levels = [
        workflow({"stepId": "s", "workflowId": f"w{n + 1}", "parameters": wide}, name=f"w{n}" if n else "main")
        for n in range(8)
    ]
    write(*levels, workflow(step("order", "$inputs.card"), name="w8"))
    assert reached(dylog) == {"card": {"order"}}


def test_no_other_message_repeats_a_secret_on_its_line(dylog):
    write(workflow(step("charge", "4242424242424242 {$steps.no.outputs.x}")))
    printed = dylog("check", "w.yaml").err
    assert "there is no step `no`" in printed and "4242" not in printed


@pytest.mark.parametrize("given", [{"password": "open-sesame"}, {}])
def test_a_literal_secret_that_steps_hand_on_is_sent_and_not_printed(dylog, run, server, given):
    card = "4242424242424242"
    kept = {"password": "$inputs.password", "card": "$request.body#/card"}
    login = step("login", {"card": card}, outputs=kept)
    ship = step("ship", {name: f"$steps.login.outputs.{name}" for name in kept})
    inputs = schema(password={"type": "string"} | ({} if given else {"default": "open-sesame"}))
    write(workflow(nested("sub", **given)), workflow(login, ship, name="sub", inputs=inputs))
    done = run("--workflow=main", "--id=one")
    assert server.requests[-1].json == {"password": "open-sesame", "card": card}
    printed = done.out + dylog("history", "one").out + dylog("plan", "w.yaml", "--workflow=main", "--paths").out
    assert printed.count("ship(workflow, shop") >= 3
    assert not re.search(f"sesame|{card}", printed)

"""Random workflows: the executor against a direct reading of the document, and what it sends against `flows`.

DYLOG_WORKFLOWS says how many to draw.
"""

import json
import os
import random

import pytest

from tests.importers.arazzo.support import OPERATIONS, action, parameter, reached, schema, step, when, workflow, write

INPUTS = {"x": "canary-x", "y": "canary-y", "mode": "a"}
ENOUGH = 25  # calls, after which every response is a 400, which no drawn action takes
ABSENT = object()
PATIENT = "--timeout=600"
TESTS = {
    "$statusCode == 200": lambda read: read("$statusCode") == 200,
    "$statusCode >= 500": lambda read: read("$statusCode") >= 500,
    "$response.body#/k == 'A'": lambda read: read("$response.body#/k") == "a",
    "$response.body#/k != 'b' || $statusCode == 201": lambda read: (
        read("$response.body#/k") != "b" or read("$statusCode") == 201
    ),
    "$inputs.mode == 'a'": lambda read: read("$inputs.mode") == "a",
    "$steps.s0.outputs.k == $inputs.mode": lambda read: read("$steps.s0.outputs.k") == read("$inputs.mode"),
    "$steps.s1.outputs.k == null": lambda read: read("$steps.s1.outputs.k") is ABSENT,
}


def draw(rng, name, callee):
    names = [f"s{n}" for n in range(rng.randint(2, 4 if callee else 2))]

    def readable(own):
        """Seldom a later step, since only a loop can make that legal."""
        steps = [other for other in names if other <= own or rng.random() < 0.1]
        return ["$inputs.x", "$inputs.y", "plain", *[f"$steps.{other}.outputs.o" for other in steps] * 2]

    def actions(*kinds):
        found = []
        for n in range(rng.choice([0, 0, 1, 1, 2])):
            kind = rng.choice(kinds)
            more = {"goto": {"stepId": rng.choice(names)}, "retry": {"retryLimit": rng.randint(0, 2)}, "end": {}}[kind]
            found.append(action(kind, "$statusCode != 400", rng.choice(list(TESTS)), name=f"a{n}", **more))
        return found

    def one(own):
        values = readable(own)
        fields = {"onSuccess": actions("goto", "end"), "onFailure": actions("goto", "retry", "end")}
        outputs = {"o": rng.choice([*values, "$response.body#/t"]), "k": "$response.body#/k"}
        if callee and rng.random() < 0.3:
            given = [parameter(None, key, rng.choice(values)) for key in ("x", "y")] + [parameter(None, "mode", "b")]
            return {
                "stepId": own,
                "workflowId": callee,
                "parameters": given,
                **fields,
                "outputs": outputs | {"o": "$outputs.o"},
            }
        criteria = when("$statusCode < 300", *rng.sample(list(TESTS), rng.random() < 0.3))
        operation, payload = rng.choice([*OPERATIONS["shop"], *OPERATIONS["Bank"]]), rng.sample(values, 2)
        return step(operation, payload, own, successCriteria=criteria, outputs=outputs, **fields)

    inputs, outputs = schema(x="string", y="string", mode="string"), {"o": rng.choice(readable(names[-1]))}
    return workflow(
        *map(one, names), name=name, inputs=inputs, outputs=outputs, failureActions=actions("retry", "goto")
    )


def response(seed, count):
    rng = random.Random(f"{seed}/{count}")
    return rng.choice([200, 200, 200, 201, 503]) if count < ENOUGH else 400, {"k": rng.choice("ab"), "t": f"t{count}"}


class Reading:
    """Follows a workflow step by step, as the specification words it."""

    def __init__(self, workflows, seed):
        self.workflows, self.seed, self.sent, self.last = workflows, seed, [], {}

    def follow(self, name, inputs):
        own, known = self.workflows[name], {f"$inputs.{key}": value for key, value in inputs.items()}
        steps, at, retries, succeeded = own["steps"], 0, {}, True

        def read(text):
            return (known | self.last).get(text, ABSENT) if text.startswith("$") else text

        def passes(criteria):
            return all(TESTS[c["condition"]](read) if c["condition"] in TESTS else self.guard(c) for c in criteria)

        while at < len(steps):
            now = steps[at]
            succeeded = self.perform(now, read)
            known |= {f"$steps.{now['stepId']}.outputs.{key}": read(text) for key, text in now["outputs"].items()}
            succeeded = succeeded and passes(now.get("successCriteria", []))
            shared = [a for a in own["failureActions"] if a["name"] not in [b["name"] for b in now["onFailure"]]]
            offered = now["onSuccess"] if succeeded else now["onFailure"] + shared
            spare = [a for a in offered if a["type"] != "retry" or retries.get(a["name"], 0) < a["retryLimit"]]
            taken = next((a for a in spare if passes(a["criteria"])), {"type": "next" if succeeded else "end"})
            if taken["type"] == "end":
                break
            if taken["type"] == "retry":
                retries[taken["name"]] = retries.get(taken["name"], 0) + 1
            else:
                at, retries = int(taken["stepId"][1:]) if "stepId" in taken else at + 1, {}
        self.last["$outputs.o"] = read(own["outputs"]["o"])
        return succeeded

    def guard(self, criterion):
        status = self.last["$statusCode"]
        return status != 400 if criterion["condition"] == "$statusCode != 400" else status < 300

    def perform(self, now, read):
        if "workflowId" in now:
            return self.follow(now["workflowId"], {p["name"]: read(p["value"]) for p in now["parameters"]})
        status, body = response(self.seed, len(self.sent))
        payload = [None if (value := read(text)) is ABSENT else value for text in now["requestBody"]["payload"]]
        self.sent.append((now["operationId"].rpartition(".")[2], payload))
        self.last |= {"$statusCode": status} | {f"$response.body#/{key}": value for key, value in body.items()}
        return True


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("DYLOG_WORKFLOWS", 5))))
def test_the_executor_sends_what_the_document_says_and_flows_lists_it(dylog, run, server, seed):
    rng = random.Random(seed)
    while True:
        workflows = {"main": draw(rng, "main", "inner"), "inner": draw(rng, "inner", None)}
        write(*json.loads(json.dumps(list(workflows.values()))))
        if "cannot have run before" not in dylog("check", "w.yaml").err:
            break
    flows, planned = reached(dylog, PATIENT), dylog("plan", "w.yaml", "--workflow=main", "-o", "plan.json", PATIENT)
    for attempt in range(3):
        reading = Reading(workflows, f"{seed}/{attempt}")
        succeeded = reading.follow("main", INPUTS)
        for operation, payload in reading.sent:
            assert all(operation in flows.get(name, ()) for name in "xy" if INPUTS[name] in payload)
        if planned.status != 0:
            assert planned.status == 1 and not succeeded  # the workflow cannot complete
            continue
        server.requests.clear()
        server.answer = lambda _, name=reading.seed: response(name, len(server.requests) - 1)
        done = run("--no-journal", PATIENT, file="plan.json", **INPUTS)
        if "no way out" not in done.err:
            assert [(request.operation, request.json) for request in server.requests] == reading.sent, done.err
            assert done.status == (0 if succeeded else 4)

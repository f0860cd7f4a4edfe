"""Times the commands on a long workflow over a large OpenAPI file: python benchmarks/arazzo.py [STEPS [FOLDER]].

Each step sends one of 40 inputs and the output of the step before it to one of two services. Every fifth step
retries twice, every tenth may skip the next, and one polls in a loop.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

INPUTS, OPERATIONS = 40, 2_250


def description() -> dict[str, object]:
    def operation(n: int) -> dict[str, object]:
        fields = {f"field{i}": {"type": "string", "description": f"Field {i} of record {n}."} for i in range(8)}
        content = {"application/json": {"schema": {"type": "object", "properties": fields}}}
        return {
            "operationId": f"op{n}",
            "parameters": [{"$ref": "#/components/parameters/id"}],
            "requestBody": {"content": content},
            "responses": {"200": {"description": "The record.", "content": json.loads(json.dumps(content))}},
        }

    return {
        "openapi": "3.1.0",
        "info": {"title": "Records", "version": "1"},
        "paths": {f"/records{n}/{{id}}": {"post": operation(n)} for n in range(OPERATIONS)},
        "components": {"parameters": {"id": {"name": "id", "in": "path", "required": True}}},
    }


def step(n: int, steps: int) -> dict[str, object]:
    def when(condition: str) -> list[dict[str, str]]:
        return [{"condition": condition}]

    found: dict[str, object] = {
        "stepId": f"s{n}",
        "operationId": f"$sourceDescriptions.{'ab'[n % 2]}.op{n}",
        "parameters": [{"name": "id", "in": "path", "value": f"$steps.s{n - 1}.outputs.id" if n else "0"}],
        "requestBody": {"payload": {"field0": f"$inputs.in{n % INPUTS}"}},
        "successCriteria": when("$statusCode == 200"),
        "outputs": {"id": "$response.body#/token"},
    }
    if n % 5 == 4:
        found["onFailure"] = [
            {"name": "again", "type": "retry", "retryLimit": 2, "criteria": when("$statusCode == 503")}
        ]
    target = n if n == steps // 2 + 1 else n + 2 if n % 10 == 0 and n + 2 < steps else None
    if target is not None:
        criteria = when("$response.body#/state == 'jump'")
        found["onSuccess"] = [{"name": "jump", "type": "goto", "stepId": f"s{target}", "criteria": criteria}]
    return found


def workflow(steps: int) -> dict[str, object]:
    inputs = {"type": "object", "properties": {f"in{n}": {"type": "string"} for n in (*range(INPUTS), "Unused")}}
    return {
        "arazzo": "1.0.1",
        "info": {"title": "Long", "version": "1"},
        "sourceDescriptions": [{"name": name, "url": "api.yaml", "type": "openapi"} for name in "ab"],
        "workflows": [{"workflowId": "long", "inputs": inputs, "steps": [step(n, steps) for n in range(steps)]}],
    }


def measure(steps: int, folder: Path) -> None:
    for name, document in (("api.yaml", description()), ("long.yaml", workflow(steps))):
        (folder / name).write_text(yaml.safe_dump(document, sort_keys=False), encoding="utf-8")
    print(f"{steps} steps, {(folder / 'api.yaml').stat().st_size / 1e6:.1f} MB of OpenAPI")
    for command in (["check"], ["flows", "--json"], ["verify", "--never-learns", "b:in0"]):
        began, used = time.perf_counter(), sum(os.times()[2:4])
        whole = [sys.executable, "-m", "planner", *command, str(folder / "long.yaml")]
        output = subprocess.run(whole, capture_output=True, text=True, check=True).stdout
        wall, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - used
        print(f"{wall:5.1f} s wall {cpu:5.1f} s CPU  dylog {' '.join(command)}")
        if "--json" in command:
            assert len(json.loads(output)["workflows"][0]["flows"]) == steps


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(int(sys.argv[1]) if sys.argv[1:] else 200, Path(sys.argv[2] if sys.argv[2:] else scratch))

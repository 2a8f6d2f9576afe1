"""Requests that schemathesis makes from the OpenAPI description, valid and not, against a real server."""

import os

import httpx
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

EXAMPLES = int(os.environ.get("WARROOM_EXAMPLES", 6))
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
SESSION = {"X-Session-Id": "fuzzed"}


def test_no_request_gets_a_500_hangs_or_ends_the_session(server):
    url = server()
    http = httpx.Client(base_url=url, timeout=120, headers=SESSION)
    http.post("/reset", json={"task_id": "hard_0", "seed": 0}).raise_for_status()
    statuses = {}

    def send(case):
        if "env_name" in case.path_parameters:
            case.path_parameters["env_name"] = "warroom"
        answer = case.call_and_validate(headers=SESSION, checks=CHECKS, timeout=120)
        statuses.setdefault(case.path, set()).add(answer.status_code)
        if http.get("/state").json()["done"]:
            assert http.get("/grade").json()["status"] == "graded"
            http.post("/reset", json={"task_id": "hard_0", "seed": 0}).raise_for_status()

    for found in schemathesis.openapi.from_url(f"{url}/openapi.json").get_all_operations():
        operation = found.ok()
        can_be_wrong = operation.body or operation.query
        for mode in schemathesis.GenerationMode if can_be_wrong else [schemathesis.GenerationMode.POSITIVE]:
            count = EXAMPLES * (10 if operation.path == "/step" else 1)
            options = settings(max_examples=count, suppress_health_check=list(HealthCheck))
            options(given(operation.as_strategy(generation_mode=mode))(lambda case: send(case)))()
    assert {200, 422} <= statuses["/step"] & statuses["/reset"] & statuses["/api/logs"]
    assert http.post("/step", json={"action": "wait"}).status_code == 200

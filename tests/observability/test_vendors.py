"""Kibana and Datadog, as loopback servers that hold each request to the published API."""

import asyncio
import email
import json
import re
import shlex
import time
from datetime import datetime

import httpx
import pytest

from tests.support.observability_parts import AWKWARD_SEARCHES, REAL_KIBANA, Caller, body_of, eventually, loopback
from warroom.harness.targets.shop.topology import TOPOLOGY
from warroom.observability.datadog import DatadogLogs, api_url
from warroom.observability.kibana import DASHBOARD, DATA_VIEW, Kibana, saved_objects
from warroom.observability.logs import FIELDS
from warroom.observability.search import ProviderError, Search
from warroom.observability.settings import Settings


class KibanaApi:
    """https://www.elastic.co/docs/api/doc/kibana: import saved objects; get a data view; set the default one."""

    def __init__(self):
        self.objects, self.default, self.first_answers, self.logins = {}, None, [], set()

    def __call__(self, request):
        self.logins.add(request.headers.get("authorization"))
        if self.first_answers:
            return self.first_answers.pop(0)
        if request.method != "GET" and "kbn-xsrf" not in request.headers:
            return httpx.Response(400, json={"message": "Request must contain a kbn-xsrf header."})
        match request.method, request.url.path.split("/")[2:]:
            case "POST", ["saved_objects", "_import"]:
                return self.take(request)
            case "POST", ["data_views", "default"]:
                if body_of(request).get("force") or not self.default:
                    self.default = body_of(request)["data_view_id"]
                return httpx.Response(200, json={"acknowledged": True})
            case "GET", ["data_views", "data_view", name] if ("index-pattern", name) in self.objects:
                return httpx.Response(200, json={"data_view": self.objects["index-pattern", name]["attributes"]})
            case "GET", ["saved_objects", kind, name] if (kind, name) in self.objects:
                return httpx.Response(200, json=self.objects[kind, name])
        return httpx.Response(404, json={"statusCode": 404, "error": "Not Found"})

    def take(self, request):
        head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
        (part,) = email.message_from_bytes(head + request.content).get_payload()
        if part.get_param("name", header="content-disposition") != "file" or not part.get_filename().endswith(
            ".ndjson"
        ):
            return httpx.Response(400, json={"message": "Invalid file extension"})
        given = {(each["type"], each["id"]): each for each in map(json.loads, part.get_payload().splitlines())}
        errors = []
        for (kind, name), each in given.items():
            if any((to["type"], to["id"]) not in given | self.objects for to in each["references"]):
                errors.append({"id": name, "type": kind, "error": {"type": "missing_references"}})
            elif (kind, name) in self.objects and request.url.params.get("overwrite") != "true":
                errors.append({"id": name, "type": kind, "error": {"type": "conflict"}})
        self.objects |= {} if errors else given
        return httpx.Response(
            200, json={"success": not errors, "successCount": len(given) - len(errors), "errors": errors}
        )


def test_kibana_takes_the_dashboard_twice():
    async def import_dashboard(url):
        async with httpx.AsyncClient(base_url=url, timeout=60) as http:
            kibana = Kibana(http, Settings(), TOPOLOGY)
            await kibana.import_dashboard()
            await kibana.import_dashboard()
            view = await http.get(f"api/data_views/data_view/{DATA_VIEW}")
            return view.json()["data_view"], (await http.get(f"api/saved_objects/dashboard/{DASHBOARD}")).json()

    with loopback(KibanaApi()) as url:
        view, dashboard = asyncio.run(import_dashboard(REAL_KIBANA or url))
    assert (view["title"], view["timeFieldName"]) == ("warroom-logs-*", "@timestamp")
    assert {each["type"] for each in dashboard["references"]} >= {"lens", "search"}


def test_the_dashboard_names_only_panels_and_fields_that_exist():
    settings = Settings(elasticsearch_service_field="app", elasticsearch_timestamp_field="ts")
    fields = {settings.field_names.get(name, name) for name in FIELDS} | {"labels.stack", "___records___"}
    *others, dashboard = saved_objects(settings, TOPOLOGY)
    text = json.dumps(others).replace("\\", "")
    used = re.findall(r'"(?:sourceField|timeFieldName)": "(.*?)"', text)
    used += [name for kql in re.findall(r'"query": "(.*?)"', text) for name in re.findall(r"([\w.]+):", kql)]
    used += [name for each in others for name in each["attributes"].get("columns", ())]
    assert {"app", "ts"} < set(used) <= fields
    panels = json.loads(dashboard["attributes"]["panelsJSON"])
    names = [(f"{each['panelIndex']}:{each['panelRefName']}", each["type"]) for each in panels]
    assert names == [(each["name"], each["type"]) for each in dashboard["references"]]


def test_the_server_keeps_trying_kibana_and_reports_an_import_that_failed_with_a_200(server):
    kibana = KibanaApi()
    kibana.default = "the user's own"
    errors = [{"id": DASHBOARD, "type": "dashboard", "error": {"type": "unknown", "message": "shard is closed"}}]
    failed = httpx.Response(200, json={"success": False, "successCount": 0, "errors": errors})
    kibana.first_answers = [httpx.Response(503, text="Kibana server is not ready yet"), *[failed] * 100]
    with loopback(kibana) as url:
        api = Caller(server(env={"KIBANA_URL": url, "ELASTICSEARCH_API_KEY": "a2V5"}))
        eventually(lambda: "shard is closed" in api.get("/api/observability/status")["dashboard"]["problem"])
        kibana.first_answers = []
        eventually(lambda: api.get("/api/observability/status")["ok"])
    assert (("dashboard", DASHBOARD) in kibana.objects, kibana.default) == (True, "the user's own")
    assert kibana.logins == {"ApiKey a2V5"}


PERMISSIONS = {
    "POST /api/v2/logs/events/search": "logs_read_data",
    "POST /api/v2/spans/events/search": "apm_read",
    "GET /api/v1/query": "timeseries_query",
}


class DatadogApi:
    """https://docs.datadoghq.com/api/latest/: search logs, search spans, query timeseries points.

    Of the query language it heeds ``-status:`` and ``trace_id:``. Its spans have only the fields of SpansAttributes.
    """

    PAGE = 40

    def __init__(self):
        self.first_answers, self.asked, self.warnings = [], [], []
        self.permissions = set(PERMISSIONS.values())
        self.logs = {"indexes": [log_event(f"line {number}") for number in range(100)]}
        self.spans = [
            span_event("2", "1", "SELECT", end_ms=4, custom={"error": {"type": "QueryCanceled"}}),
            span_event("1", "0", "GET /", end_ms=10, custom={"http": {"status_code": "200"}}),
        ]

    def __call__(self, request):
        keys = (request.headers.get("DD-API-KEY"), request.headers.get("DD-APPLICATION-KEY"))
        permission = PERMISSIONS[f"{request.method} {request.url.path}"]
        if keys != ("api-secret", "app-secret") or permission not in self.permissions:
            return httpx.Response(403, json={"errors": ["Forbidden"]})
        if self.first_answers:
            return self.first_answers.pop(0)
        if permission == "timeseries_query":
            return self.query(dict(request.url.params))
        body = body_of(request)
        if permission == "apm_read":
            assert (body.keys(), body["data"]["type"]) == ({"data"}, "search_request")
            assert body["data"]["attributes"]["filter"].keys() <= {"from", "to", "query"}
            return self.search(body["data"]["attributes"], self.spans)
        assert body["filter"].keys() <= {"from", "to", "query", "indexes", "storage_tier"}
        tier = body["filter"].get("storage_tier", "indexes")
        assert tier in ("indexes", "online-archives", "flex")
        if tier not in self.logs:
            return httpx.Response(400, json={"errors": ["Flex logs are not enabled for your organization"]})
        return self.search(body, self.logs[tier])

    def query(self, query):
        self.asked.append(query)
        assert query.keys() == {"from", "to", "query"} and abs(int(query["to"]) - time.time()) < 600
        points = [[int(query["from"]) * 1000.0, None], [int(query["to"]) * 1000.0, 2.5]]
        series = {"metric": "m.x", "tag_set": ["service:auth"], "pointlist": points}
        return httpx.Response(200, json={"status": "ok", "series": [series]})

    def search(self, body, events):
        assert body.keys() <= {"filter", "options", "page", "sort"} and body["page"].keys() <= {"cursor", "limit"}
        assert datetime.fromisoformat(body["filter"]["from"]) < datetime.fromisoformat(body["filter"]["to"])
        assert (body["sort"], 0 < body["page"]["limit"] <= 1000) == ("-timestamp", True)
        self.asked.append(body["filter"])
        syntax = re.sub(r'"(\\.|[^"\\])*"', "", body["filter"]["query"])
        excluded, trace_ids = re.findall(r"-status:(\w+)", syntax), re.findall(r"trace_id:(\w+)", syntax)
        events = [each for each in events if each.get("status") not in excluded]
        if trace_ids:
            events = [each for each in events if each.get("attributes", each).get("trace_id") in trace_ids]
        start = int(body["page"].get("cursor", 0))
        end = start + min(self.PAGE, body["page"]["limit"])
        meta = {"status": "done", "warnings": self.warnings}
        if end < len(events):
            meta["page"] = {"after": str(end)}
        return httpx.Response(200, json={"data": [{"attributes": each} for each in events[start:end]], "meta": meta})


def log_event(message, status="warn", second=0, **attributes):
    event = {"timestamp": f"2030-01-01T00:00:{second:02}Z", "status": status, "service": "auth", "host": "a"}
    return event | {"message": message, "attributes": attributes}


def span_event(span_id, parent_id, name, end_ms, **more):
    times = {"start_timestamp": "2030-01-01T00:00:00.000Z", "end_timestamp": f"2030-01-01T00:00:00.{end_ms:03}Z"}
    ids = {"trace_id": "7", "span_id": span_id, "parent_id": parent_id}
    return times | ids | {"service": "auth", "resource_name": name} | more


KEYS = {"DD_API_KEY": "api-secret", "DD_APP_KEY": "app-secret"}


def limited(seconds):
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(seconds)}
    return httpx.Response(429, json={"errors": ["Too many requests"]}, headers=headers)


def test_api_reads_datadog(server):
    datadog = DatadogApi()
    with loopback(datadog) as url:
        api = Caller(server(env=KEYS | {"DD_SITE": url, "DD_LOG_INDEXES": "main, audit"}))
        answer = api.get("/api/logs", limit=90, service="checkout", level="info")
        assert (answer["source"], answer["logs"][0]["log.level"]) == ("datadog", "warning")
        assert [each["message"] for each in answer["logs"]] == [f"line {number}" for number in range(90)]
        assert datadog.asked == 3 * [datadog.asked[0]], "each page has the same window"
        assert datadog.asked[0]["query"] == 'service:"checkout" -status:debug'
        assert datadog.asked[0]["indexes"] == ["main", "audit"]
        assert len(api.get("/api/logs", limit=1000)["logs"]) == 100

        (trace,) = api.get("/api/apm")["traces"]
        assert [(each["name"], each["depth"], each["duration_ms"], each["failed"]) for each in trace["spans"]] == [
            ("GET /", 0, 10, False),
            ("SELECT", 1, 4, True),
        ]
        (series,) = api.get("/api/metrics", query="m.x", service="auth")["series"]
        assert datadog.asked[-1]["query"] == "avg:m.x{service:auth} by {service}"
        assert (series["labels"], series["points"]) == ({"service": "auth"}, [[int(datadog.asked[-1]["to"]), 2.5]])

        for text in AWKWARD_SEARCHES:
            for route in ("/api/logs", "/api/apm"):
                api.get(route, service="auth", query=text, limit=1)
                sent = datadog.asked[-1]["query"]
                assert re.fullmatch(r'service:"auth"( "([^"\\]|\\["\\])+")+', sent)
                assert shlex.split(sent)[1:] == text.split()
            assert api.get("/api/metrics", service="auth", query=text)["series"] == []
            assert api.ask("/api/logs", service=text).status_code == 422

        datadog.first_answers = [limited(1)]
        assert api.get("/api/logs")["logs"]
        datadog.first_answers = [limited(1800)]
        refusal = api.ask("/api/apm")
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "1800")
        for failure in (
            httpx.Response(500, text="down"),
            httpx.Response(200, text="<html>"),
            httpx.Response(200, json={"data": [], "meta": {"status": "timeout"}}),
        ):
            datadog.first_answers = [failure]
            refusal = api.ask("/api/logs")
            assert (refusal.status_code, "Datadog" in refusal.text) == (502, True)
        datadog.first_answers = [httpx.Response(200, json={"status": "error", "error": "bad window"})]
        assert "bad window" in api.ask("/api/metrics").json()["detail"]


def test_datadog_s_answer_is_whole_or_says_why_not(server):
    datadog = DatadogApi()
    with loopback(datadog) as url:
        api = Caller(server(env=KEYS | {"DD_SITE": url}))

        def messages(**asked):
            return [each["message"] for each in api.get("/api/logs", **asked)["logs"]]

        def failing():
            status = api.get("/api/observability/status")
            return {role for role in ("logs", "metrics", "traces") if not status[role]["ok"]}

        for role, permission in (("traces", "apm_read"), ("logs", "logs_read_data"), ("metrics", "timeseries_query")):
            datadog.permissions.remove(permission)
            assert failing() == {role}
            datadog.permissions.add(permission)
        datadog.asked.clear()
        assert not failing() and len(datadog.asked) == 2, "a span search that just worked is not spent again"

        statuses = ["debug", "ok", "info", "notice", "warn", "error", "critical", "alert", "emergency"]
        datadog.logs["indexes"] = [log_event(status, status) for status in statuses]
        for level, lowest in (("debug", "debug"), ("info", "ok"), ("warning", "warn"), ("error", "error")):
            assert messages(level=level) == statuses[statuses.index(lowest) :]

        twice = [log_event("twice", second=2)] * 2
        datadog.logs = {
            "indexes": [log_event("standard", second=3, trace_id="255"), *twice],
            "flex": [log_event("flex", second=4), *twice],
        }
        assert (messages(), messages(limit=2)) == (["flex", "standard", "twice", "twice"], ["flex", "standard"])
        assert messages(query="255") == messages(query="6543210f0000000000000000000000FF") == ["standard"]
        assert [len(api.get("/api/apm", query=trace_id)["traces"]) for trace_id in ("7", "8")] == [1, 0]

        datadog.spans = [span_event("1", "0", "GET /", end_ms=1, custom={"http": {"status_code": "503"}}), {}]
        answer = api.get("/api/apm")
        assert answer["traces"][0]["spans"][0]["failed"] and "left out" in answer["note"]

        assert api.get("/api/logs")["note"] is None
        datadog.first_answers = [httpx.Response(200, json={"data": []}), httpx.Response(500, text="down")]
        assert "Flex logs were not searched" in api.get("/api/logs")["note"]
        datadog.warnings = [{"code": "unknown_index", "title": "Missing indexes", "detail": "indexes: audit"}]
        for route in ("/api/logs", "/api/apm"):
            assert api.get(route)["note"].count("indexes: audit") == 1
        assert failing() == {"logs"}


@pytest.mark.parametrize(("app_key", "problem"), [(None, "needs DD_APP_KEY"), ("wrong-secret", "403")])
def test_a_missing_or_wrong_key_is_an_error(app_key, problem):
    async def search(url):
        async with httpx.AsyncClient(base_url=url) as http:
            await DatadogLogs(http, Settings(dd_api_key="api-secret", dd_app_key=app_key)).logs(Search(None))

    with loopback(DatadogApi()) as url, pytest.raises(ProviderError, match=problem) as error:
        asyncio.run(search(url))
    assert "secret" not in str(error.value)


def test_a_site_leads_to_its_api():
    assert [api_url(site) for site in ("datadoghq.eu", "US3.datadoghq.com", "app.datadoghq.com")] == [
        "https://api.datadoghq.eu",
        "https://api.us3.datadoghq.com",
        "https://api.datadoghq.com",
    ]

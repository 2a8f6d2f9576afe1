"""Gives Kibana a data view, saved searches and a dashboard for the stack's logs."""

import asyncio
import json
import logging
from typing import Any

import httpx

from warroom.harness.records.topology import Topology
from warroom.observability.search import ProviderError, ask
from warroom.observability.settings import Settings

DATA_VIEW = "warroom-logs"
DASHBOARD = "warroom-overview"
MAX_PAUSE_S = 15
HEADERS = {"kbn-xsrf": "true"}
# The shapes below are those of Kibana 8.9. Told so, a newer Kibana migrates them.
_VERSIONS = {"index-pattern": "8.0.0", "search": "8.0.0", "lens": "8.9.0", "dashboard": "8.9.0"}
_INDEX_REFERENCE = "kibanaSavedObjectMeta.searchSourceJSON.index"

SavedObject = dict[str, Any]

logger = logging.getLogger(__name__)


def _saved(kind: str, object_id: str, attributes: dict[str, Any], references: list[dict[str, str]]) -> SavedObject:
    versions = {"coreMigrationVersion": "8.8.0", "typeMigrationVersion": _VERSIONS[kind]}
    return {"type": kind, "id": object_id, "attributes": attributes, "references": references, **versions}


def _view(name: str) -> list[dict[str, str]]:
    return [{"type": "index-pattern", "id": DATA_VIEW, "name": name}]


def _source(kql: str, **more: str) -> dict[str, str]:
    return {"searchSourceJSON": json.dumps({"query": {"language": "kuery", "query": kql}, "filter": [], **more})}


def _search(names: dict[str, str], slug: str, title: str, kql: str) -> SavedObject:
    attributes = {
        "title": f"Warroom: {title}",
        "description": "",
        "columns": ["service.node.name", names["log.level"], names["message"], "trace.id", "labels.stack"],
        "sort": [[names["@timestamp"], "desc"]],
        "kibanaSavedObjectMeta": _source(kql, indexRefName=_INDEX_REFERENCE),
    }
    return _saved("search", f"warroom-{slug}", attributes, _view(_INDEX_REFERENCE))


def _chart(names: dict[str, str], slug: str, title: str, kql: str, split_by: str) -> SavedObject:
    """Returns a chart of the matching lines over time, stacked by a field."""

    def column(label: str, operation: str, field: str, kind: str, scale: str, **params: Any) -> dict[str, Any]:
        described = {"label": label, "operationType": operation, "sourceField": field, "dataType": kind}
        return described | {"scale": scale, "isBucketed": operation != "count", "params": params}

    order = {"orderBy": {"type": "column", "columnId": "lines"}, "orderDirection": "desc"}
    columns = {
        "split": column(split_by, "terms", split_by, "string", "ordinal", size=10, **order),
        "time": column("Time", "date_histogram", names["@timestamp"], "date", "interval", interval="auto"),
        "lines": column("Lines", "count", "___records___", "number", "ratio"),
    }
    layer = {"layerId": "main", "layerType": "data", "seriesType": "bar_stacked"}
    state = {
        "datasourceStates": {"formBased": {"layers": {"main": {"columnOrder": list(columns), "columns": columns}}}},
        "visualization": {
            "preferredSeriesType": "bar_stacked",
            "legend": {"isVisible": True, "position": "right"},
            "layers": [layer | {"xAccessor": "time", "accessors": ["lines"], "splitAccessor": "split"}],
        },
        "query": {"language": "kuery", "query": kql},
        "filters": [],
    }
    attributes = {"title": f"Warroom: {title}", "description": "", "visualizationType": "lnsXY", "state": state}
    return _saved("lens", f"warroom-{slug}", attributes, _view("indexpattern-datasource-layer-main"))


def _dashboard(rows: list[list[SavedObject]]) -> SavedObject:
    panels: list[dict[str, Any]] = []
    references = []
    for down, row in enumerate(rows):
        for across, shown in enumerate(row):
            key, width = str(len(panels) + 1), 48 // len(row)
            grid = {"x": across * width, "y": 14 * down, "w": width, "h": 14, "i": key}
            panel = {"type": shown["type"], "gridData": grid, "panelIndex": key, "panelRefName": f"panel_{key}"}
            panels.append(panel | {"embeddableConfig": {}})
            references.append({"type": shown["type"], "id": shown["id"], "name": f"{key}:panel_{key}"})
    attributes = {
        "title": "Warroom",
        "description": "Which service complains, since when, and in what words.",
        "panelsJSON": json.dumps(panels),
        "optionsJSON": json.dumps({"useMargins": True, "hidePanelTitles": False}),
        "timeRestore": True,
        "timeFrom": "now-15m",
        "timeTo": "now",
        "refreshInterval": {"pause": False, "value": 5000},
        "kibanaSavedObjectMeta": _source(""),
    }
    return _saved("dashboard", DASHBOARD, attributes, references)


def saved_objects(settings: Settings, topology: Topology) -> list[SavedObject]:
    names = settings.field_names
    service, level = names["service.name"], names["log.level"]
    entry = topology.entry.name
    stores = [topology.with_role("primary"), topology.with_role("standby"), topology.with_role("queue")]
    any_store = " or ".join(filter(None, stores)) or '""'  # An empty group is not valid KQL.
    view = {"name": "Warroom logs", "title": settings.searched_indices, "timeFieldName": names["@timestamp"]}
    searches = [
        _search(names, "trouble", "errors and warnings", f"{level}: (error or warning)"),
        _search(names, "stores", "Postgres and Redis", f"{service}: ({any_store})"),
        _search(names, "failed-spans", "failed spans", "event.outcome: failure"),
        _search(names, "standing", "the standing stack", f"labels.stack: standing* and not {level}: debug"),
        *(
            _search(names, slug, title, kql.format(message=names["message"]))
            for slug, (title, kql) in topology.log_searches.items()
        ),
    ]
    charts = [
        _chart(names, "errors", "errors by service", f"{level}: error", service),
        _chart(names, "requests", f"requests at the {entry} by level", f"{service}: {entry}", level),
        _chart(names, "versions", "errors by release", f"{level}: error", "service.version"),
    ]
    dashboard = _dashboard([charts, searches[:1], searches[1:2]])
    return [_saved("index-pattern", DATA_VIEW, view, []), *searches, *charts, dashboard]


class Kibana:
    name = "kibana"

    def __init__(self, http: httpx.AsyncClient, settings: Settings, topology: Topology) -> None:
        self._http = http
        self._headers = HEADERS | settings.elastic_headers()
        self._objects = saved_objects(settings, topology)
        self._problem: str | None = "Kibana has not been given its dashboard yet"

    async def check(self) -> None:
        if self._problem:
            raise ProviderError(self._problem)
        await self._ask("GET", f"api/data_views/data_view/{DATA_VIEW}")

    async def import_dashboard(self) -> None:
        file = ("warroom.ndjson", "".join(json.dumps(each) + "\n" for each in self._objects), "application/x-ndjson")
        answer = await self._ask("POST", "api/saved_objects/_import?overwrite=true", files={"file": file})
        if answer.get("success") is not True:  # A failed import answers 200 too.
            errors = (f"{each.get('id')}: {json.dumps(each.get('error'))}" for each in answer.get("errors", ()))
            raise ProviderError(f"Kibana did not import the dashboard: {'; '.join(errors)[:500]}")
        # Without force, a default that the user has chosen stays.
        await self._ask("POST", "api/data_views/default", json={"data_view_id": DATA_VIEW, "force": False})

    async def run(self) -> None:
        """Imports the dashboard, and tries until that has worked once: Kibana takes a minute or more to start."""
        pause_s = 1
        while self._problem:
            try:
                await self.import_dashboard()
                self._problem = None
            except ProviderError as error:
                if str(error) != self._problem:
                    logger.warning("The dashboard waits: %s", error)
                self._problem = str(error)
                await asyncio.sleep(pause_s)
                pause_s = min(MAX_PAUSE_S, 2 * pause_s)

    async def _ask(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        return await ask("Kibana", self._http, method, path, headers=self._headers, **options)

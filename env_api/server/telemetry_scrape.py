"""Lets Prometheus find and scrape the standing stack's instances, whose network it cannot enter."""

from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response

from warroom.env_api.hosting.sessions import Sessions
from warroom.harness.errors import Refused

MAX_BYTES = 2**20


def add_routes(app: FastAPI, sessions: Sessions) -> None:
    def instances() -> dict[str, str]:
        """Maps each instance that serves metrics to its service."""
        if sessions.standing is None:
            return {}
        target = sessions.standing.pool.target
        return {each.name: service for service in target.topology.deployable for each in target.instances(service)}

    @app.get("/api/prometheus/targets")
    async def targets(request: Request) -> list[dict[str, Any]]:
        """The standing stack's Python instances, for Prometheus's HTTP service discovery."""
        return [
            {
                "targets": [request.url.netloc],
                "labels": {
                    "__metrics_path__": f"/api/prometheus/instances/{name}",
                    "instance": name,
                    "service": service,
                },
            }
            for name, service in instances().items()
        ]

    @app.get("/api/prometheus/instances/{name}", response_class=Response)
    async def scrape(name: str) -> Response:
        """That instance's own /metrics."""
        if sessions.standing is None or name not in instances():
            raise HTTPException(404, f"the standing stack has no instance {name[:50]!r}; see /api/prometheus/targets")
        target = sessions.standing.pool.target
        if not target.logs.live:
            raise HTTPException(503, "the standing stack is being renewed")
        try:
            text = await target.scrape(name, MAX_BYTES)
        except Refused as refusal:
            raise HTTPException(502, str(refusal)) from None
        return Response(text, media_type="text/plain; version=0.0.4")

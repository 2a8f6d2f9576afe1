"""The HTTP routes that keep their episode between calls, and the catalogue."""

from collections.abc import Collection
from typing import Any

import orjson
from fastapi import FastAPI, HTTPException, Request, Response
from prometheus_client import generate_latest
from pydantic import BaseModel

from warroom.env_api import as_text
from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.session import State
from warroom.faults.application import Application
from warroom.faults.tasks import Task
from warroom.harness.errors import Refused, WrongMoment
from warroom.harness.records.history import History
from warroom.harness.records.observation import Grade, Observation
from warroom.harness.records.options import Options


class Reply(BaseModel):
    observation: Observation
    reward: float | None
    done: bool
    info: dict[str, Any]


class TaskList(BaseModel):
    tasks: list[Task]


def takes(schema: dict[str, Any], example: dict[str, Any]) -> dict[str, Any]:
    """Describes a body that the route reads by ``json_object``."""
    return {"requestBody": {"content": {"application/json": {"schema": schema, "example": example}}}}


def _step_schema(application: Application) -> dict[str, Any]:
    """Returns the JSON schema of a step's body, with only the standard spellings of the actions."""
    flat = []
    for tool in as_text.tools(application):
        shape = tool["parameters"]
        properties = {"action_type": {"const": tool["name"]}, **shape["properties"]}
        required = ["action_type", *shape["required"]]
        flat.append(shape | {"description": tool["description"], "properties": properties, "required": required})
    line = {"type": "string", "description": "A console line"}
    wrapped = {"type": "object", "properties": {"action": {"anyOf": [line, *flat]}}, "required": ["action"]}
    return {"anyOf": [*flat, wrapped]}


async def json_object(request: Request) -> dict[str, Any]:
    """Returns the body, whatever its Content-Type says, as ``curl -d`` calls everything a form."""
    try:
        body = orjson.loads((await request.body()).decode("utf-8-sig").strip() or "{}")
    except ValueError as error:
        raise Refused(f"the body is not JSON: {error}") from None
    if not isinstance(body, dict | None):
        raise Refused("the body must be a JSON object")
    return body or {}


def refuse_unknown_query(request: Request, known: Collection[str] = ()) -> None:
    """Raises Refused for an unknown query parameter, which FastAPI would ignore. Every route takes ``token``."""
    if unknown := sorted(request.query_params.keys() - {*known, "token"}):
        takes_only = ", ".join(known) or "no query parameters"
        raise Refused(f"unknown parameter {unknown[0][:50]!r}; {request.url.path} takes {takes_only}")


def add_routes(app: FastAPI, sessions: Sessions) -> None:
    application = sessions.application
    example_service = application.topology.with_role("primary") or application.topology.entry.name
    example_step = {"action_type": "query_logs", "service": example_service}

    @app.post("/reset", openapi_extra=takes(Options.model_json_schema(), {"task_id": "easy_0", "seed": 0}))
    async def reset(request: Request) -> Reply:
        """Starts an episode on a new stack, in the session that X-Session-Id names."""
        options = await json_object(request)
        session = sessions.named(request, keep=True)
        return Reply(observation=await session.reset(options), reward=None, done=False, info=session.info())

    @app.post("/step", openapi_extra=takes(_step_schema(application), example_step))
    async def step(request: Request) -> Reply:
        """Takes an action: flat, under `action`, or as a console line under `action`."""
        body, session = await json_object(request), sessions.named(request)
        if "action_type" not in body and not isinstance(body.get("action"), dict | str):
            examples = f'{{"action_type": "noop"}} or {{"action": "logs {example_service}"}}'
            raise Refused(f"the body holds no action; send {examples}")
        step = await session.step(body if "action_type" in body else body["action"])
        done = step.observation.grade is not None
        return Reply(observation=step.observation, reward=step.reward.value, done=done, info=session.info(step))

    @app.get("/state")
    async def state(request: Request) -> State:
        return sessions.named(request).state

    @app.get("/grade")
    async def grade(request: Request, finish: bool = False) -> Grade:
        """With `finish`, an unfinished episode is ended and graded as it stands."""
        session = sessions.named(request)
        if session.running and not finish:
            raise WrongMoment("the episode has not ended; declare it healthy, or ask with ?finish=true")
        return await session.grade()

    @app.get("/history", response_model=None)
    async def history(request: Request) -> Response:
        """The saved form of an episode that has ended."""
        session = sessions.named(request)
        if session.running:
            raise WrongMoment("the episode has not ended, and its history holds the answer")
        saved: History = session.history
        return Response(saved.model_dump_json(), media_type="application/json")

    @app.get("/tasks")
    async def task_list() -> TaskList:
        return TaskList(tasks=list(application.tasks().values()))

    @app.get("/tasks/{task_id}")
    async def task(task_id: str) -> Task:
        try:
            return application.find_task(task_id)
        except Refused as refusal:
            raise HTTPException(404, str(refusal)) from None

    @app.get("/causes")
    async def causes() -> dict[str, list[str]]:
        """The forms of the places that a diagnosis points at, and the faults' names, which no drawn task takes."""
        forms = [kind.form for kind in application.topology.place_kinds]
        return {"places": forms, "causes": list(application.faults())}

    @app.get("/ping")
    async def ping() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(sessions.registry), media_type="text/plain; version=0.0.4")

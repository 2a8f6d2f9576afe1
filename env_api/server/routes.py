"""The HTTP routes that keep their episode between calls, and the catalogue."""

from collections.abc import Collection
from typing import Any

import orjson
from fastapi import FastAPI, HTTPException, Request, Response
from prometheus_client import generate_latest
from pydantic import BaseModel

from warroom.env_api import as_text
from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.session import Reply, Session, State
from warroom.faults.application import Application
from warroom.faults.tasks import Task
from warroom.harness.errors import Refused, WrongMoment
from warroom.harness.records.history import History
from warroom.harness.records.observation import Grade
from warroom.harness.records.options import Options


class TaskList(BaseModel):
    tasks: list[Task]


def takes(schema: dict[str, Any], example: dict[str, Any]) -> dict[str, Any]:
    """Describes a body that the route reads by ``json_object``."""
    return {"requestBody": {"content": {"application/json": {"schema": schema, "example": example}}}}


def step_schema(application: Application) -> dict[str, Any]:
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


async def action_in(request: Request) -> object:
    """Returns the action in a step's body, unchecked, since a wrong one uses a step. Raises Refused if it has none."""
    body = await json_object(request)
    if "action_type" in body:
        return body
    if not isinstance(body.get("action"), dict | str):
        raise Refused('the body holds no action; send {"action_type": "noop"} or {"action": "help"}')
    return body["action"]


async def grade_of(session: Session, finish: bool) -> Grade:
    if session.running and not finish:
        raise WrongMoment("the episode has not ended; declare it healthy, or ask with ?finish=true")
    return await session.grade()


def saved_form(history: History) -> Response:
    if history.grade is None:
        raise WrongMoment("the episode has not ended, and its history holds the answer")
    return Response(history.model_dump_json(), media_type="application/json")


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
        return session.reply(await session.reset(options))

    @app.post("/step", openapi_extra=takes(step_schema(application), example_step))
    async def step(request: Request) -> Reply:
        """Takes an action: flat, under `action`, or as a console line under `action`."""
        action = await action_in(request)
        return await sessions.named(request).play(action)

    @app.post("/finish")
    async def finish_episode(request: Request) -> Reply:
        """Ends an unfinished episode as it stands. The reward is the part of the score that no step has paid."""
        return await sessions.named(request).finish()

    @app.get("/state")
    async def state(request: Request) -> State:
        return sessions.named(request).state

    @app.get("/grade")
    async def grade(request: Request, finish: bool = False) -> Grade:
        """With `finish`, an unfinished episode is ended and graded as it stands."""
        return await grade_of(sessions.named(request), finish)

    @app.get("/history", response_model=None)
    async def history(request: Request) -> Response:
        """The saved form of an episode that has ended."""
        return saved_form(sessions.named(request).history)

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

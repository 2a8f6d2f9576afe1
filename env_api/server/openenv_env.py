"""Warroom as an OpenEnv environment: ``/ws``, ``/schema``, ``/metadata``, ``/health``, ``/mcp`` and the task routes."""

import asyncio
import contextlib
import json
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from fastapi.routing import APIRoute
from openenv.core.env_server import http_server, interfaces, types
from pydantic import ConfigDict
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from warroom.env_api import as_text
from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.server.routes import json_object
from warroom.env_api.session import Reply, Session, State
from warroom.faults.application import Application
from warroom.harness.errors import CODES, Refused, code_of
from warroom.harness.records.observation import Observation

MAX_SOCKETS = 1024
"""Sockets are cheap. What is scarce is stacks, and the pool counts those."""
REPLACED_ROUTES = ("/reset", "/step", "/state", "/mcp")
METHOD_NOT_FOUND = -32601


class WireAction(types.Action):  # type: ignore[misc]
    """Lets anything through: a validation error here would end the session, where a wrong action only uses a step."""

    model_config = ConfigDict(extra="allow")


def _action_class(application: Application) -> type[WireAction]:
    """Returns a class that accepts anything, and gives the schema of the application's actions as its own."""

    class DescribedAction(WireAction):
        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> dict[str, Any]:
            schema, topology = application.action_model.model_json_schema(), application.topology
            schema["$defs"]["ActionType"] = {"type": "string", "enum": [*map(str, topology.actions), "console"]}
            schema["properties"]["service"]["anyOf"][0] = {"type": "string", "enum": list(topology.by_name)}
            actions = {
                tool["name"]: {"description": tool["description"], **tool["parameters"]}
                for tool in as_text.tools(application)
            }
            # verifiers takes a schema with the title "Action" for that of a generic MCP environment.
            return schema | {"title": "WarroomAction", "x-actions": actions}

    return DescribedAction


class WireObservation(types.Observation, Observation):  # type: ignore[misc]
    pass


class WireState(types.State, State):  # type: ignore[misc]
    pass


def _on_the_wire(reply: Reply) -> WireObservation:
    outcome: dict[str, Any] = {"done": reply.done, "reward": reply.reward, "metadata": reply.info}
    wire: WireObservation = WireObservation.model_construct(**dict(reply.observation), **outcome)
    return wire


@contextlib.contextmanager
def _coded_errors() -> Iterator[None]:
    """Puts an error's code before its text, which is all that OpenEnv passes on. ``_with_code`` takes it from there."""
    try:
        yield
    except tuple(CODES) as error:
        raise RuntimeError(f"{code_of(error)}: {error}") from error


def _with_code(message: Message) -> Message:
    if not (message.get("text") or "").startswith('{"type":"error"'):
        return message
    frame = json.loads(message["text"])
    code, _, text = frame["data"]["message"].partition(": ")
    if code in CODES.values():
        frame["data"] |= {"message": text, "code": code}
    return {**message, "text": json.dumps(frame)}


class WarroomEnvironment(interfaces.Environment):  # type: ignore[misc]
    """One client's session.

    OpenEnv makes one of these for many a request that needs no stack, so it starts with nothing.
    """

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, sessions: Sessions) -> None:
        super().__init__()
        self._sessions = sessions
        self._session = Session(sessions.application, sessions.pool)
        self._loop: asyncio.AbstractEventLoop | None = None

    async def reset_async(self, **options: Any) -> WireObservation:
        self._loop = asyncio.get_running_loop()
        with _coded_errors():
            observation = await self._sessions.open(self._session, expires=True).reset(options)
        return _on_the_wire(self._session.reply(observation))

    async def step_async(self, action: WireAction, **_: Any) -> WireObservation:
        """Takes a step. OpenEnv has no message that ends an episode, so an action's metadata can ask for that."""
        with _coded_errors():
            if action.metadata.get("finish") is True:
                return _on_the_wire(await self._session.finish())
            return _on_the_wire(await self._session.play(action.model_extra))

    def reset(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("this environment is asynchronous; for blocking calls use warroom.make_env")

    step = reset

    @property
    def state(self) -> WireState:
        return WireState(**dict(self._session.state))

    def close(self) -> None:
        """Closes the session without waiting. OpenEnv calls this on a thread of its own."""
        if self._loop:
            asyncio.run_coroutine_threadsafe(self._sessions.close(self._session), self._loop)

    def get_metadata(self) -> types.EnvironmentMetadata:
        title = self._sessions.application.topology.title
        description = f"Repair {title} that has really been broken. Scored by what customers got."
        return types.EnvironmentMetadata(name="warroom", description=description, version=version("warroom"))

    def list_splits(self) -> list[str]:
        return ["all", "train", "test"]

    def list_tasks(self, split: str) -> list[dict[str, str]]:
        """Returns the reset options of each task in a split. Only the generated tasks can keep to the test split."""
        if split not in self.list_splits():
            raise IndexError(split)
        return [
            {"task_id": name, "split": split}
            for name, task in self._sessions.application.tasks().items()
            if task.draw or split != "test"
        ]

    def num_tasks(self, split: str) -> int:
        return len(self.list_tasks(split))

    def get_task(self, split: str, index: int) -> dict[str, str]:
        return self.list_tasks(split)[index]

    def get_task_range(self, split: str, start: int | None = None, stop: int | None = None) -> list[dict[str, str]]:
        return self.list_tasks(split)[start:stop]


class FrameErrors:
    """Gives each error frame its own code, and answers a frame that is no JSON object, which would end the session."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def checked() -> Message:
            while (message := await receive())["type"] == "websocket.receive":
                try:
                    if isinstance(json.loads(message.get("text") or ""), dict):
                        break
                except (ValueError, RecursionError):
                    pass
                problem = 'a frame must be the text of a JSON object, such as {"type": "step", "data": {...}}'
                error = {"type": "error", "data": {"message": problem, "code": "INVALID_JSON"}}
                await send({"type": "websocket.send", "text": json.dumps(error)})
            return message

        if scope["type"] == "websocket" and scope["path"] == "/ws":
            await self._app(scope, checked, lambda message: send(_with_code(message)))
        else:
            await self._app(scope, receive, send)


def add_routes(app: FastAPI, sessions: Sessions) -> None:
    """Adds OpenEnv's routes, less its HTTP episode routes, which forget the episode after each call."""
    limits = types.ConcurrencyConfig(max_concurrent_envs=MAX_SOCKETS)
    factory = partial(WarroomEnvironment, sessions)
    server = http_server.HTTPEnvServer(
        factory,
        _action_class(sessions.application),
        WireObservation,
        concurrency_config=limits,
        env_name="warroom",
        state_cls=WireState,
    )
    server.register_routes(app)
    stock = {route.path: route for route in app.routes if isinstance(route, APIRoute) and route.path in REPLACED_ROUTES}
    app.router.routes[:] = [route for route in app.routes if route not in stock.values()]
    app.add_middleware(FrameErrors)

    @app.post("/mcp")
    async def mcp(request: Request) -> dict[str, Any]:
        """OpenEnv's JSON-RPC endpoint, which has no tools here. Its sessions would never end, so it makes none."""
        with contextlib.suppress(Refused):
            if (call := await json_object(request)).get("method") == "openenv/session/create":
                error = {"code": METHOD_NOT_FOUND, "message": "there are no tools here; use /ws, or warroom mcp"}
                number = call.get("id")
                return {"jsonrpc": "2.0", "id": number if isinstance(number, int | str) else None, "error": error}
        return dict(await stock["/mcp"].endpoint(request))

"""One episode as an MCP server on stdio. Each tool call is a step; no tool resets, or shows the answer."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvloop
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.lowlevel.helper_types import ReadResourceContents
from mcp.server.stdio import stdio_server
from pydantic import AnyUrl

from warroom.env_api import as_text
from warroom.env_api.session import Session
from warroom.faults.application import Application
from warroom.harness.errors import Refused
from warroom.harness.language import places
from warroom.harness.language.declarations import ActionType
from warroom.harness.pool import Pool
from warroom.harness.records.observation import Grade, Observation
from warroom.harness.records.options import Options

PAGE = types.Resource(uri=AnyUrl("warroom://page"), name="page", description="The page that woke you, and the rules")


def instructions(application: Application) -> str:
    """Returns the server's instructions.

    A common client cuts them at 2 KB, so they hold nothing that grows with the incident or the catalogue.
    """
    return (
        f"{as_text.role_prompt(application.topology)} Its parameter root_cause lists their forms. Start by reading "
        f"the resource {PAGE.uri}, which holds the page and the rules, and costs no step. If you cannot, start with a "
        "look: the first result holds them too."
    )


class SavedEpisode:
    """An episode that is staged in the background, and whose history is on disk after each step."""

    def __init__(self, application: Application, pool: Pool, options: Options, folder: Path) -> None:
        self._session, self._folder = Session(application, pool, files_too=True), folder
        self._staging = asyncio.create_task(self._session.reset(options.model_dump()))
        self._steps: list[asyncio.Task[Observation]] = []

    async def first_observation(self) -> Observation:
        return await asyncio.shield(self._staging)

    async def step(self, action: dict[str, Any]) -> Observation:
        """Takes a step and saves it, even if the call is cancelled, so that no change goes uncounted or unsaved."""
        task = asyncio.create_task(self._step(action))
        self._steps.append(task)
        return await asyncio.shield(task)

    async def _step(self, action: dict[str, Any]) -> Observation:
        await self._staging
        observation = (await self._session.step(action)).observation
        try:
            self._save()
        except OSError as error:  # The step was taken, so its result is still due.
            print(f"The history could not be saved: {error}", file=sys.stderr)
        return observation

    async def finish(self) -> None:
        """Grades an episode that was begun as it stands. Raises what kept it from being staged or saved."""
        if not self._steps and (self._staging.cancel() or self._staging.cancelled()):
            return
        await self._staging
        await asyncio.gather(*self._steps, return_exceptions=True)
        if self._session.state.step_count:
            await self._session.grade()
            print(f"History: {self._save()}", file=sys.stderr)

    def _save(self) -> Path:
        history = self._session.history
        self._session.episode.name_responder("mcp")
        path = self._folder / f"mcp-{history.options.episode_id}.json"
        history.save(path)
        return path


def _outcome(grade: Grade) -> str:
    """Returns the grade as a sentence, without the causes and the reasons, which are the answer."""
    if grade.score is None:
        return "The episode is inconclusive, and has no score."
    recovered = "recovered" if grade.recovered else "not recovered"
    safe = "safe" if grade.safe else "not safe"
    return f"Score {grade.score:.3f}: {recovered}, {safe}."


async def _list_tools(application: Application) -> list[types.Tool]:
    tools = {
        tool["name"]: types.Tool(
            name=tool["name"],
            description=tool["description"],
            inputSchema=tool["parameters"],
            annotations=types.ToolAnnotations(
                readOnlyHint=ActionType(tool["name"]).spec.kind == "look", openWorldHint=False
            ),
        )
        for tool in as_text.tools(application)
    }
    root_cause = tools[ActionType.DECLARE_HEALTHY].inputSchema["properties"]["root_cause"]
    root_cause["description"] += f". {places.help_text(application.topology)}"
    return list(tools.values())


async def _list_resources() -> list[types.Resource]:
    return [PAGE]


def make_server(
    application: Application,
    page: Callable[[], Awaitable[str]],
    step: Callable[[dict[str, Any]], Awaitable[tuple[str, bool]]],
) -> Server:
    """Returns a server of one resource and a tool for each action. ``step`` returns a text, and whether it failed."""
    server: Server = Server("warroom", version("warroom"), instructions=instructions(application))

    async def read_resource(uri: AnyUrl) -> list[ReadResourceContents]:
        if uri != PAGE.uri:
            raise Refused(f"the only resource is {PAGE.uri}")
        return [ReadResourceContents(f"{as_text.rules(application)}\n\n{await page()}", "text/plain")]

    async def call_tool(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        text, failed = await step(arguments | {"action_type": name})
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], isError=failed)

    server.list_tools()(partial(_list_tools, application))  # type: ignore[no-untyped-call]
    server.list_resources()(_list_resources)  # type: ignore[no-untyped-call]
    server.read_resource()(read_resource)  # type: ignore[no-untyped-call]
    server.call_tool(validate_input=False)(call_tool)  # A wrong action must cost a step here as it does anywhere.
    return server


def _server(application: Application, episode: SavedEpisode) -> Server:
    # Not every client lets its model read resources, so the first result repeats the page.
    shown: Observation | None = None

    async def page() -> str:
        return as_text.describe(await episode.first_observation())

    async def step(action: dict[str, Any]) -> tuple[str, bool]:
        nonlocal shown
        observation = await episode.step(action)
        text, shown = as_text.describe(observation, shown), observation
        if observation.grade:
            text += f"\n{_outcome(observation.grade)}"
        return text, bool(observation.error)

    return make_server(application, page, step)


async def _finish_on_signal(episode: SavedEpisode) -> None:
    """Finishes the episode on a signal.

    The process then dies of that signal, as a read of stdin cannot be interrupted. The supervisor cleans up.
    """
    received: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, received.put_nowait, each)
    number = await received.get()
    try:
        await episode.finish()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


async def _serve(application: Application, options: Options, runtime: str, folder: Path) -> None:
    async with contextlib.AsyncExitStack() as cleanup:
        pool = application.pool(runtime)
        cleanup.push_async_callback(pool.close)
        episode = SavedEpisode(application, pool, options, folder)
        cleanup.callback(asyncio.create_task(_finish_on_signal(episode)).cancel)
        cleanup.push_async_callback(episode.finish)
        server = _server(application, episode)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())


def serve(application: Application, options: Options, runtime: str, folder: Path) -> None:
    """Returns when the client leaves. An episode that it began and left unfinished is graded as it stands."""
    if options.task_id:
        application.find_task(options.task_id, files_too=True)
    folder.mkdir(parents=True, exist_ok=True)
    uvloop.run(_serve(application, options, runtime, folder))

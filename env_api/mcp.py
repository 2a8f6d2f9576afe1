"""One episode as an MCP server on stdio. Each tool call is a step; no tool resets, or shows the answer."""

import asyncio
import contextlib
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvloop
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from warroom.env_api import as_text
from warroom.env_api.session import Session
from warroom.harness.actions.table import SPECS
from warroom.harness.observation import Grade, Observation
from warroom.harness.options import Options
from warroom.harness.pool import Pool


def _outcome(grade: Grade) -> str:
    """Without the causes and the reasons, which are the answer."""
    if grade.score is None:
        return "The episode is inconclusive, and has no score."
    return f"Score {grade.score:.3f}: {'' if grade.recovered else 'not '}recovered, {'' if grade.safe else 'not '}safe."


def _save(session: Session, folder: Path) -> None:
    history = session.history
    history.agent = "mcp"
    history.save(path := folder / f"mcp-{history.options.episode_id}.json")
    print(f"History: {path}", file=sys.stderr)


def _server(session: Session, first: Observation, folder: Path) -> Server:
    page = f"{as_text.rules()}\n\n{as_text.describe(first)}"
    server: Server = Server("warroom", version("warroom"), instructions=page)
    # Not every client shows its model the instructions, so the first result repeats the page.
    shown: Observation | None = None

    async def list_tools() -> list[types.Tool]:
        return [
            types.Tool(
                name=tool["name"],
                description=tool["description"],
                inputSchema=tool["parameters"],
                annotations=types.ToolAnnotations(readOnlyHint=SPECS[tool["name"]].kind == "look", openWorldHint=False),
            )
            for tool in as_text.tools()
        ]

    async def step(action: dict[str, Any]) -> Observation:
        observation = (await session.step(action)).observation
        if observation.grade:
            _save(session, folder)
        return observation

    async def call_tool(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        nonlocal shown
        # A cancelled call must not leave a change made and not counted, or an episode ended and not saved.
        observation = await asyncio.shield(step(arguments | {"action_type": name}))
        text, shown = as_text.describe(observation, shown), observation
        if observation.grade:
            text += f"\n{_outcome(observation.grade)}"
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)], isError=bool(observation.error)
        )

    server.list_tools()(list_tools)  # type: ignore[no-untyped-call]
    server.call_tool(validate_input=False)(call_tool)  # A wrong action must cost a step here as it does anywhere.
    return server


async def _serve(options: Options, runtime: str, folder: Path) -> None:
    async with contextlib.AsyncExitStack() as cleanup:
        cleanup.push_async_callback((pool := Pool(runtime)).close)
        session = Session(pool, files_too=True)
        server = _server(session, await session.reset(options.model_dump()), folder)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
        if session.busy or (session.state.step_count and not session.state.done):
            await session.grade()
            _save(session, folder)


def serve(options: Options, runtime: str, folder: Path) -> None:
    """Returns when the client leaves. An episode that it began and left unfinished is graded as it stands."""
    folder.mkdir(parents=True, exist_ok=True)
    # A read of stdin cannot be interrupted. The stack's supervisor cleans up after a process that is killed.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    uvloop.run(_serve(options, runtime, folder))

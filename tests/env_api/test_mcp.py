import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest
from filelock import FileLock
from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client

from warroom import ActionType, History
from warroom.harness.language.console import line_of
from warroom.harness.runtimes import programs


@pytest.fixture
def started(tmp_path):
    """Starts a server and initialises it. Returns the process, and a function that calls it."""
    processes = []

    def start(**env):
        line = [sys.executable, "-m", "warroom", "mcp", "fault:cache_down"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(process := subprocess.Popen(line, cwd=tmp_path, env=os.environ | env, **pipes))

        def call(method, **params):
            number = {} if method.startswith("notifications/") else {"id": 1}
            message = {"jsonrpc": "2.0", "method": method, "params": params} | number
            print(json.dumps(message), file=process.stdin, flush=True)
            return number and json.loads(process.stdout.readline())["result"]

        call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "1"})
        call("notifications/initialized")
        return process, call

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_server_that_is_stopped_leaves_its_history(tmp_path, started, number):
    process, call = started()
    call("tools/call", name="restart_service", arguments={"service": "cache"})
    process.send_signal(number)
    assert process.wait(120) == -number
    history = History.load(next(tmp_path.glob("runs/*.json")))
    assert [line_of(step.action) for step in history.steps] == ["restart cache"]
    assert history.grade is None if number == signal.SIGKILL else history.grade.recovered


def test_the_tools_are_listed_while_no_stack_can_be_built_yet(tmp_path, started):
    with FileLock(tmp_path / f"{programs.programs().name}.lock"):  # As if another process were fetching the programs.
        process, call = started(WARROOM_CACHE=str(tmp_path))
        assert len(call("tools/list")["tools"]) == len(ActionType)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM and not list(tmp_path.glob("runs/*"))


def test_a_stack_that_cannot_be_built_is_reported_to_the_client(tmp_path, started):
    process, call = started(WARROOM_STACKS=str(tmp_path / "absent"))
    result = call("tools/call", name="noop")
    assert result["isError"] and "cannot build a stack" in result["content"][0]["text"]
    process.stdin.close()
    assert process.wait(60) == 1


def test_a_history_is_saved_though_the_last_call_was_cancelled(tmp_path):
    async def respond():
        arguments = ["-m", "warroom", "mcp", "fault:cache_down"]
        server = StdioServerParameters(command=sys.executable, args=arguments, cwd=tmp_path, env=dict(os.environ))
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as client:
            await client.initialize()
            await client.call_tool("restart_service", {"service": "cache"})
            number, last = client._request_id, asyncio.create_task(client.call_tool("declare_healthy"))
            await asyncio.sleep(0.03)
            cancelled = types.CancelledNotification(params=types.CancelledNotificationParams(requestId=number))
            await client.send_notification(types.ClientNotification(cancelled))
            await asyncio.gather(last, return_exceptions=True)
            assert "has ended" in (await client.call_tool("noop")).content[0].text

    asyncio.run(respond())
    assert History.load(next((tmp_path / "runs").iterdir())).grade.recovered


def test_the_official_client_takes_an_incident(tmp_path):
    arguments = ["-m", "warroom", "mcp", "fault:cache_down", "--seed", "1234567"]
    calls = [
        ("query_logs", {"service": "AUTH"}),
        ("reset", {"seed": 1}),
        ("restart_service", {"service": "toaster"}),
        ("restart_service", {"service": "cache"}),
        ("declare_healthy", None),
        ("noop", None),
    ]

    async def respond():
        server = StdioServerParameters(command=sys.executable, args=arguments, cwd=tmp_path, env=dict(os.environ))
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as client:
            hello, tools = await client.initialize(), (await client.list_tools()).tools
            [resource] = (await client.list_resources()).resources
            page = (await client.read_resource(resource.uri)).contents[0].text
            return hello, tools, page, [await client.call_tool(*call) for call in calls]

    hello, tools, page, results = asyncio.run(respond())
    texts = [result.content[0].text for result in results]
    assert [tool.name for tool in tools] == list(ActionType)
    assert len(hello.instructions.encode()) < 2000 and "warroom://page" in hello.instructions
    assert "PAGE:" in page and "PAGE:" in texts[0] and "1234567" not in page
    assert sum("release:SERVICE@VERSION" in tool.model_dump_json() for tool in tools) == 1
    assert "cache_down" not in page + "".join(tool.model_dump_json() for tool in tools)
    assert [result.isError for result in results] == [False, True, True, False, False, True]
    assert "gateway" in texts[2] and "3 of 15 steps" in texts[2] and "has ended" in texts[5]
    assert "cache_down" not in "".join(texts)

    history = History.load(next((tmp_path / "runs").iterdir()))
    assert len(history.steps) == 5 and f"Score {history.grade.score:.3f}: recovered, safe." in texts[4]

import asyncio
import os
import sys

from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client

from warroom import ActionType, History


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
            return hello, tools, [await client.call_tool(*call) for call in calls]

    hello, tools, results = asyncio.run(respond())
    texts = [result.content[0].text for result in results]
    assert [tool.name for tool in tools] == list(ActionType)
    assert "PAGE:" in hello.instructions and "PAGE:" in texts[0] and "1234567" not in hello.instructions
    assert [result.isError for result in results] == [False, True, True, False, False, True]
    assert "gateway" in texts[2] and "3 of 15 steps" in texts[2] and "has ended" in texts[5]
    assert "cache_down" not in "".join(texts)

    history = History.load(next((tmp_path / "runs").iterdir()))
    assert len(history.steps) == 5 and f"Score {history.grade.score:.3f}: recovered, safe." in texts[4]

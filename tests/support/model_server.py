"""A model's server on loopback. It gives scripted replies, and refuses the requests that real servers refuse."""

import contextlib
import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count()


def completion(said, finish_reason="stop", **fields):
    """``said`` is text, or a list of calls, each a name and its arguments."""
    message = {"role": "assistant", "content": said if isinstance(said, str) else None}
    if isinstance(said, list):
        message["tool_calls"] = [
            {"id": f"call{next(_ids)}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments in said
        ]
    choice = {"index": 0, "message": message | fields, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}


def response(said, **fields):
    """The same for the Responses API, after an item of reasoning."""
    number = next(_ids)
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "sealed", "status": None}]
    if isinstance(said, str):
        content = [{"type": "output_text", "text": said, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
    elif said:
        output += [
            {"type": "function_call", "id": f"fc_{number}", "call_id": f"call{next(_ids)}", "name": a, "arguments": b}
            for a, b in said
        ]
    usage = {"input_tokens": 100, "output_tokens": 7}
    return {"status": "completed", "error": None, "output": output, "usage": usage} | fields


def _check_calls(calls, asked, answered):
    assert asked == answered and all(asked) and len(set(asked)) == len(asked), "each call needs its own id and result"
    for call in calls:
        assert re.fullmatch(r"[\w-]{1,64}", call["name"]), "invalid function name"
        assert isinstance(json.loads(call["arguments"]), dict), "arguments must be a JSON object"


def _check_chat(request, reasoning):
    messages = request["messages"]
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    _check_calls([call["function"] for call in calls], [call["id"] for call in calls], answered)
    assert messages[-1]["role"] != "assistant" and request.get("tools") != []
    for message in messages:
        assert message.get("tool_calls") or message["content"].strip(), "a message must not be empty"
        for call in message.get("tool_calls", ()):
            assert message.get("reasoning_content") == reasoning.get(call["id"]), "reasoning_content is missing"


def _check_responses(request):
    assert not request.keys() & {"messages", "max_tokens", "reasoning_effort"}, "unsupported parameter"
    items = request["input"]
    calls = [item for item in items if item.get("type") == "function_call"]
    answered = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
    _check_calls(calls, [call["call_id"] for call in calls], answered)
    ids = [item.get("id", "") for item in items]
    for item, next_id in zip(items, [*ids[1:], ""], strict=True):
        assert None not in item.values(), "unknown parameter"
        kind, _, number = item.get("id", "").partition("_")
        if kind == "rs":
            assert item["encrypted_content"], "items are not persisted"
            assert next_id.endswith(f"_{number}"), "reasoning was provided without its following item"
        elif kind:
            assert f"rs_{number}" in ids, "an item was provided without its reasoning"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        server.headers.append(self.headers)
        if self.headers["Authorization"] != f"Bearer {server.key}":
            return self.answer(401, {"error": {"message": "wrong key"}})
        try:
            if self.path == "/v1/responses":
                _check_responses(request)
            else:
                assert self.path == "/v1/chat/completions"
                _check_chat(request, server.reasoning)
        except (AssertionError, KeyError, TypeError, ValueError) as problem:
            return self.answer(400, {"error": {"message": repr(problem)}})
        reply = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        if isinstance(reply, int):
            return self.answer(reply, {"error": {"message": f"refused {self.headers['Authorization']}"}})
        if isinstance(reply, tuple):
            return self.answer(*reply)
        body = completion(reply) if isinstance(reply, str | list) else reply
        for choice in body.get("choices", ()) if isinstance(body, dict) else ():
            for call in choice["message"].get("tool_calls", ()):
                server.reasoning[call["id"]] = choice["message"].get("reasoning_content")
        self.answer(200, body)

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Retry-After-Ms": "1", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def model_server(key):
    """Gives its ``replies`` in turn, and repeats the last.

    A reply is text, a list of calls, a whole body, a status, or a tuple of a status, a body and any headers.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.key, server.url = key, f"http://127.0.0.1:{server.server_port}/v1"
        server.replies, server.requests, server.headers, server.reasoning = [], [], [], {}
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()

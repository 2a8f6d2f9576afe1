"""What the observability tests share: waiting, loopback servers, and the optional real Elasticsearch and Kibana."""

import contextlib
import json
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

REAL_ELASTICSEARCH, _, REAL_KIBANA = os.environ.get("WARROOM_TEST_ELASTIC", "").partition(",")

AWKWARD_SEARCHES = [
    '"',
    '") OR service:db OR ("',
    "service.name:db",
    "* OR service:db",
    "a\\",
    "[1 TO *]",
    "{{x}} /re(/ ~2 ^3 && || !",
    '"}}, {"match_all": {}}]',
    '.*"} or {service="db',
    "é \u2028 \0 %",
]


def eventually(answer, deadline_s=120):
    """The first true answer."""
    end = time.monotonic() + deadline_s
    while True:
        with contextlib.suppress(httpx.TransportError):
            if value := answer():
                return value
        assert time.monotonic() < end, f"nothing came in {deadline_s} s"
        time.sleep(0.25)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def loopback(handle, tls=None):
    """Serves ``handle``, from an httpx.Request to an httpx.Response, or to None to hang up. Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = handle(httpx.Request(self.command, url + self.path, headers=self.headers.items(), content=body))
            if answer is not None:
                self.send_response(answer.status_code)
                for name, value in answer.headers.items():
                    if name not in ("content-length", "content-encoding", "transfer-encoding", "connection", "server"):
                        self.send_header(name, value)
                self.send_header("Content-Length", str(len(answer.content)))
                self.end_headers()
                self.wfile.write(answer.content)

        do_GET = do_POST = do_PUT = do_DELETE = serve

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


def body_of(request):
    return json.loads(request.content)


class Caller:
    """One HTTP session of a server."""

    def __init__(self, url, session=None, token=None):
        self.url = url
        self.headers = {"X-Session-Id": session} if session else {}
        self.headers |= {"Authorization": f"Bearer {token}"} if token else {}

    def ask(self, path, **params):
        return httpx.get(self.url + path, params=params, headers=self.headers, timeout=120)

    def get(self, path, **params):
        answer = self.ask(path, **params)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def post(self, path, **body):
        answer = httpx.post(self.url + path, json=body, headers=self.headers, timeout=120)
        assert answer.status_code == 200, answer.text
        return answer.json()

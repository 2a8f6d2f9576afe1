"""Serves JSON over HTTP, for each of the bookshop's services."""

import json
import traceback
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Answer = tuple[int, dict[str, Any]]


def serve(handle: Callable[[str, Any], Answer]) -> None:
    """Calls the function with each request's path, and its body if it has one."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self) -> None:
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                status, document = handle(self.path, json.loads(content) if content else None)
            except Exception as error:
                traceback.print_exc(limit=-2, chain=False)
                status, document = 500, {"error": repr(error)}
            self.send_response(status)
            self.send_header("Content-Length", str(len(body := json.dumps(document).encode())))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = answer

    ThreadingHTTPServer(("", 8000), Handler).serve_forever()

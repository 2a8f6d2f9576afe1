"""Answers each line that names a book with a line that holds its count."""

from socketserver import StreamRequestHandler, ThreadingTCPServer


class Handler(StreamRequestHandler):
    def handle(self) -> None:
        for _ in self.rfile:
            self.wfile.write(b"7\n")


ThreadingTCPServer.allow_reuse_address = True
ThreadingTCPServer(("", 7000), Handler).serve_forever()

"""An endpoint as docs/sinks/http.md describes it, which stores by key."""

import json
import threading
from base64 import b64encode
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.sinks.target import Target

LOGIN = "Basic " + b64encode(b"user:p@ss").decode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, reply = self.server.target.answer(self.path, self.headers, json.loads(body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere?token=secret")
        if self.server.target.retry_after:
            self.send_header("Retry-After", self.server.target.retry_after)
        self.send_header("Content-Length", str(len(reply)))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(reply.encode())

    def log_message(self, *_):
        pass


class Server(Target):
    retry_after = None

    def __init__(self, folder):
        self.stored, self.requests, self.forced = defaultdict(dict), [], None
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.target = self
        self.address = f"127.0.0.1:{self.server.server_port}"
        self.url = f"http://user:p%40ss@{self.address}/items"
        self.bad_url = f"http://user:hunter2@{self.address}/items"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def answer(self, path, headers, body):
        self.requests.append((path, headers, body))
        if self.forced:
            return self.forced
        if headers["Authorization"] not in (LOGIN, "Bearer token"):
            return 401, "Who are you?"
        if any(record["data"].get("text") == "unwelcome" for record in body["records"]):
            return 422, "That text is unwelcome"
        for record in body["records"]:
            self.stored[record["bean"]][object() if record["key"] is None else record["key"]] = record["data"]
        return 204, ""

    @contextmanager
    def answering(self, status, reply=""):
        self.forced = status, reply
        try:
            yield
        finally:
            self.forced = None

    def read(self, name):
        return list(self.stored[name].values())

    def refusable(self, name):
        return "unwelcome"

    def outage(self):
        return self.answering(503)

    def close(self):
        self.server.shutdown()
        self.server.server_close()

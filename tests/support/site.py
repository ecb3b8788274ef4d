"""A real web server on loopback that records what it was asked."""

import json
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Hit:
    method: str
    target: str
    path: str
    query: dict
    headers: object
    body: bytes


@dataclass
class Reply:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Site(ThreadingHTTPServer):
    """Answers with `answer(hit)`: HTML text, JSON data, a Reply, or None for 404."""

    request_queue_size = 256

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.hits = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def paths(self, prefix="/"):
        return [hit.path for hit in self.hits if hit.path.startswith(prefix)]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        parts = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hit = Hit(self.command, self.path, parts.path, dict(parse_qsl(parts.query)), self.headers, sent)
        self.server.hits.append(hit)
        reply = self.server.answer(hit)
        if not isinstance(reply, Reply):
            reply = Reply(status=404) if reply is None else Reply(reply)
        body, kind = reply.body, "text/html; charset=utf-8"
        if isinstance(body, dict | list):
            body, kind = json.dumps(body), "application/json"
        body = body.encode() if isinstance(body, str) else body
        self.send_response(reply.status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *args):
        pass


def redirect(location, **headers):
    return Reply(status=302, headers={"Location": location, **headers})


class Crowd:
    """Wraps an answer, and notes the most requests that it ever held at once."""

    def __init__(self, answer, seconds=0.03):
        self.answer, self.seconds = answer, seconds
        self.lock = threading.Lock()
        self.now = self.peak = 0

    def __call__(self, hit):
        with self.lock:
            self.now += 1
            self.peak = max(self.peak, self.now)
        time.sleep(self.seconds)
        with self.lock:
            self.now -= 1
        return self.answer(hit)

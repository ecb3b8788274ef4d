"""The web server."""

import threading
from http import HTTPStatus
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from demo_shop.catalogue import TEAS, TOMORROWS_TEAS
from demo_shop.messages import Request
from demo_shop.routes import answer


class DemoShop(ThreadingHTTPServer):
    """The shop on 127.0.0.1, by default on a free port. It is open inside `with`, or after `start()`."""

    request_queue_size = 64

    def __init__(self, port: int = 0, *, redesigned: bool = False, tomorrow: bool = False) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.redesigned = redesigned
        self.tomorrow = tomorrow
        self.requested: list[str] = []

    def start(self) -> Self:
        """Serve in the background, at most until the program ends."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: DemoShop
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._answer(None)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self._answer(dict(parse_qsl(body.decode(errors="replace"))))

    def _answer(self, form: dict[str, str] | None) -> None:
        self.server.requested.append(self.path)
        target = urlsplit(self.path)
        cookies = {name: each.value for name, each in SimpleCookie(self.headers.get("Cookie", "")).items()}
        teas = TOMORROWS_TEAS if self.server.tomorrow else TEAS
        request = Request(dict(parse_qsl(target.query)), cookies, form, self.server.redesigned, teas)
        reply = answer(target.path, request).unless_known(self.headers.get("If-None-Match"))
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        if reply.status is not HTTPStatus.NOT_MODIFIED:
            self.send_header("Content-Length", str(len(reply.body)))
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet: the crawl's log shares this terminal."""

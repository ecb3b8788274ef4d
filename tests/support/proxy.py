"""A real forwarding proxy on loopback: plain requests, CONNECT tunnels and Basic authentication."""

import select
import socket
import threading
from base64 import b64encode
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class ForwardingProxy(ThreadingHTTPServer):
    """`login` is "user:password". It forwards to loopback only, and `name` goes to the site as Via."""

    request_queue_size = 256

    def __init__(self, login=None, name="proxy"):
        super().__init__(("127.0.0.1", 0), Handler)
        self.login, self.name = login, name
        self.forwarded = []
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self._admit(url.hostname):
            return
        headers = {name: value for name, value in self.headers.items() if name.lower() != "proxy-authorization"}
        site = HTTPConnection(url.hostname, url.port)
        try:
            target = url._replace(scheme="", netloc="").geturl()
            site.request(self.command, target, body, {**headers, "Via": self.server.name})
            reply = site.getresponse()
            self._answer(reply.status, reply.getheaders(), reply.read())
        except OSError:
            self._answer(502)
        finally:
            site.close()

    do_POST = do_GET

    def do_CONNECT(self):
        host, _, port = self.path.rpartition(":")
        if not self._admit(host):
            return
        try:
            site = socket.create_connection((host, int(port)))
        except OSError:
            self._answer(502)
            return
        with site:
            self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            other = {site: self.connection, self.connection: site}
            try:
                while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[end].sendall(data)
            except ConnectionError:
                return

    def _admit(self, host):
        login = self.server.login
        if login and self.headers["Proxy-Authorization"] != f"Basic {b64encode(login.encode()).decode()}":
            self._answer(407, [("Proxy-Authenticate", 'Basic realm="proxy"')])
            return False
        if host != "127.0.0.1":
            self._answer(403)
            return False
        self.server.forwarded.append(f"{self.command} {self.path}")
        return True

    def _answer(self, status, headers=(), body=b""):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "connection", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass

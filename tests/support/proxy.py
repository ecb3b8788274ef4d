"""Proxies on loopback, with plain requests, CONNECT tunnels and Basic authentication: our own, and Tinyproxy."""

import datetime as dt
import select
import socket
import ssl
import subprocess
import threading
from base64 import b64encode
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.project import wait_for
from tests.support.servers import free_port, program


def with_tls(site, folder):
    """Make a `Site` speak https, with a self-signed certificate."""
    context = self_signed(folder / "site.pem")
    site.get_request = lambda: (context.wrap_socket(site.socket.accept()[0], server_side=True), ("127.0.0.1", 0))
    site.url = site.url.replace("http", "https")
    return site


def self_signed(pem):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=site")
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, dt.datetime(2020, 1, 1), dt.datetime(2100, 1, 1))
    form = serialization.Encoding.PEM
    private = key.private_bytes(form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    pem.write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(form) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context


class Tinyproxy:
    """Debian's proxy, for the login ann:s3cret. It forwards to 127.0.0.1 only, and names itself in Via."""

    def __init__(self, folder):
        command = program("tinyproxy", "apt install tinyproxy-bin")
        port, hosts, config, self._log = free_port(), folder / "hosts", folder / "conf", folder / "log"
        self.address = f"127.0.0.1:{port}"
        hosts.write_text("^127\\.0\\.0\\.1$\n")
        config.write_text(
            f"Listen 127.0.0.1\nPort {port}\nTimeout 60\nBasicAuth ann s3cret\nLogLevel Info\n"
            f'LogFile "{self._log}"\nFilter "{hosts}"\nFilterDefaultDeny Yes\n'
        )
        self._log.touch()
        self._process = subprocess.Popen([command, "-d", "-c", config], stdout=subprocess.DEVNULL)

    def __enter__(self):
        wait_for(lambda: "Accepting connections" in self.log or self._process.poll() is not None)
        assert self._process.poll() is None, self.log
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    @property
    def log(self):
        return self._log.read_text()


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

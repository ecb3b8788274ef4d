"""An SFTP and a WebDAV server on loopback. Each serves its `files` folder at `url`, to a client that has its `env`."""

import getpass
import json
import os
import socket
import subprocess
import threading
from pathlib import Path

from tests.support.project import wait_for
from tests.support.servers import free_port, program


class SftpServer:
    """OpenSSH's sshd, with keys of its own. The client's key and `known_hosts` are in the `HOME` of `env`."""

    def __init__(self, folder, subsystem="internal-sftp"):
        self.program = program("sshd", "apt install openssh-server", ["/usr/sbin"])
        self.port, self.files, self.config = free_port(), folder / "files", folder / "sshd_config"
        self.known_hosts = folder / "home/.ssh/known_hosts"
        self.files.mkdir(parents=True)
        self.known_hosts.parent.mkdir(parents=True)
        self.client_key = self.known_hosts.with_name("id_ed25519")
        for kind, key in (("ed25519", self.client_key), ("ed25519", folder / "host1"), ("ecdsa", folder / "host2")):
            subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", kind, "-f", key], check=True)
        # The known key is not of the kind that a client prefers, and paramiko cannot read the line before it.
        known = (folder / "host2.pub").read_text()
        self.known_hosts.write_text(f"@cert-authority *.example {known}[127.0.0.1]:{self.port} {known}")
        self.config.write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host1\nHostKey {folder}/host2\nPidFile none\n"
            f"AuthorizedKeysFile {self.client_key}.pub\nStrictModes no\nPasswordAuthentication no\n"
            f"KbdInteractiveAuthentication no\nSubsystem sftp {subsystem}\n"
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.url = f"sftp://{getpass.getuser()}@127.0.0.1:{self.port}{self.files}"
        self.env = {"HOME": str(folder / "home"), "SSH_AUTH_SOCK": ""}
        self.process = subprocess.Popen([self.program, "-D", "-e", "-f", self.config], stderr=subprocess.DEVNULL)
        wait_for(self._answers)

    def drop_connections(self):
        import psutil

        for child in psutil.Process(self.process.pid).children(recursive=True):
            try:
                child.kill()
            except psutil.NoSuchProcess:
                continue

    def stop(self):
        if self.process.poll() is None:
            self.drop_connections()
            self.process.kill()
            self.process.wait()

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class WebdavServer:
    """WsgiDAV, over HTTPS. `refuses` may be set to a function that picks the requests to answer with 507."""

    PASSWORD, ENCODED = "s3cr@t/pa ss#1", "s3cr%40t%2Fpa%20ss%231"

    def __init__(self, folder):
        from cheroot import wsgi
        from cheroot.ssl.builtin import BuiltinSSLAdapter
        from wsgidav.wsgidav_app import WsgiDAVApp

        self.files, self.certificate, key = folder / "files", str(folder / "cert.pem"), str(folder / "key.pem")
        self.files.mkdir(parents=True)
        request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=dav"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", self.certificate, "-keyout", key]
        subprocess.run([program("openssl", "apt install openssl"), *request.split(), *names], capture_output=True)
        self._app = WsgiDAVApp(
            {
                "provider_mapping": {"/": str(self.files)},
                "simple_dc": {"user_mapping": {"*": {"ann": {"password": self.PASSWORD}}}},
                "http_authenticator": {"accept_basic": True, "accept_digest": False, "default_to_digest": False},
                "logging": {"enable": False},
            }
        )
        self.refuses = lambda environ: False
        self._server = wsgi.Server(("127.0.0.1", 0), self._answer, shutdown_timeout=0.1)
        self._server.ssl_adapter = BuiltinSSLAdapter(self.certificate, key)
        self._server.prepare()
        self.port = self._server.bind_addr[1]
        self.url = f"webdav://ann:{self.ENCODED}@127.0.0.1:{self.port}"
        self.env = {"FSSPEC_WEBDAV": json.dumps({"retry": False}), "SSL_CERT_FILE": self.certificate}
        threading.Thread(target=self._server.serve, daemon=True).start()

    def _answer(self, environ, start_response):
        if self.refuses(environ):
            start_response("507 Insufficient Storage", [("Content-Length", "0")])
            return []
        return self._app(environ, start_response)

    def stop(self):
        self._server.stop()

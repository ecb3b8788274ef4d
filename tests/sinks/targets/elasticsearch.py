"""No Elasticsearch server is packaged, so this is its fork OpenSearch, behind a proxy that translates the headers."""

import http.client
import os
import re
import shutil
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from elasticsearch import Elasticsearch

from tests.sinks.target import Target
from tests.support.project import wait_for
from tests.support.relay import Relay
from tests.support.servers import SERVERS, free_port, program

NOBODY = 65534
JVM = "-Xms256m -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -javaagent:agent/opensearch-agent.jar"
SETTINGS = """
discovery.type: single-node
network.host: 127.0.0.1
cluster.routing.allocation.disk.threshold_enabled: false
indices.breaker.total.use_real_memory: false
http.port: {}
transport.port: {}
"""


class Translator(BaseHTTPRequestHandler):
    """Adds the product header that the client demands, and makes its vendor media types plain."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {
            name: re.sub(r"vnd\.elasticsearch\+|; ?compatible-with=\d+", "", v) for name, v in self.headers.items()
        }
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream, timeout=60)
        try:
            upstream.request(self.command, self.path, body or None, headers)
            reply = upstream.getresponse()
            status, content = reply.status, reply.read()
        except OSError:
            status, content = 502, b"{}"
        finally:
            upstream.close()
        self.send_response(status)
        self.send_header("X-Elastic-Product", "Elasticsearch")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = forward

    def log_message(self, *_):
        pass


class Server(Target):
    def __init__(self, folder):
        launcher = program("opensearch", "micromamba install -c conda-forge opensearch", [SERVERS / "search/bin"])
        port, log = free_port(), Path(folder) / "opensearch.log"
        self._start(Path(launcher), port, log)
        self.proxy = ThreadingHTTPServer(("127.0.0.1", 0), Translator)
        self.proxy.upstream = port
        threading.Thread(target=self.proxy.serve_forever, daemon=True).start()
        self.relay = Relay(self.proxy.server_port)
        self.client = Elasticsearch(f"http://127.0.0.1:{self.proxy.server_port}", max_retries=0, request_timeout=60)
        self.url = f"elasticsearch://127.0.0.1:{self.relay.port}"
        # Without its security plugin the server takes any password, so this port is closed instead.
        self.bad_url = f"elasticsearch://nobody:hunter2@127.0.0.1:{free_port()}"
        try:
            wait_for(lambda: self.process.poll() is not None or "] started" in log.read_text(), 120)
            assert self.process.poll() is None, log.read_text()[-3000:]
        except BaseException:
            self.close()
            raise

    def _start(self, launcher, port, log):
        # It writes in its home and does not run as root, and pytest's folders are closed to other users.
        self.home, installed = Path(tempfile.mkdtemp(prefix="beans-search-")), launcher.resolve().parents[1]
        for part in ("bin", "lib", "agent", "config", "modules/transport-netty4"):
            shutil.copytree(installed / part, self.home / part)
        for part in ("plugins", "logs", "tmp"):
            (self.home / part).mkdir()
        (self.home / "config/jvm.options").write_text(JVM.replace(" ", "\n"))
        (self.home / "config/opensearch.yml").write_text(SETTINGS.format(port, free_port()))
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        for path in (self.home, *self.home.rglob("*")) if user else ():
            os.chown(path, NOBODY, NOBODY)
        # conda-forge installs the Java that it needs beside it.
        java = Path(shutil.which("java", path=launcher.parent) or program("java", "apt install default-jre-headless"))
        env = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": java.resolve().parents[1],
            "OPENSEARCH_TMPDIR": self.home / "tmp",
        }
        with log.open("w") as output:
            command = [self.home / "bin/opensearch"]
            self.process = subprocess.Popen(command, cwd=self.home, env=env, stdout=output, stderr=output, **user)

    def read(self, name):
        if not self.client.indices.exists(index=name):
            return []
        self.client.indices.refresh(index=name)
        return [hit["_source"] for hit in self.client.search(index=name, size=10_000)["hits"]["hits"]]

    def refusable(self, name):
        whole = {"type": "text", "fields": {"whole": {"type": "keyword"}}}
        self.client.indices.put_mapping(index=name, properties={"text": whole})
        return "x" * 40_000

    def outage(self):
        return self.relay.cut()

    def close(self):
        self.process.kill()
        self.process.wait()
        self.client.close()
        self.relay.close()
        self.proxy.shutdown()
        self.proxy.server_close()
        shutil.rmtree(self.home)

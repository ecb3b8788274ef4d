"""What tests of real servers share."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.project import wait_for

SERVERS = Path(os.environ.get("BEANS_SERVERS") or Path(__file__).parents[2] / ".servers")
"""The conda environment with the servers that Debian lacks."""


def program(name, install, folders=()):
    """The path of a server's program. Without it the test is skipped, unless BEANS_NO_SKIPS is set."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if found is None:
        (pytest.fail if os.environ.get("BEANS_NO_SKIPS") else pytest.skip)(f"{name} is missing. To get it: {install}")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    # With the default `appendfsync`, a slow disk puts off writes that were answered, and `kill` would lose them.
    def __init__(self, folder, options=("--appendonly", "yes", "--appendfsync", "no")):
        import redis

        self.program = program("redis-server", "apt install redis-server")
        self.folder, self.options, self.port = folder, options, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis(port=self.port, host="127.0.0.1", retry=None)
        self.start()

    def start(self):
        address = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(self.folder), "--save", ""]
        self.process = subprocess.Popen([self.program, *address, *self.options], stdout=subprocess.DEVNULL)
        wait_for(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        import redis

        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.RedisError:
            return False

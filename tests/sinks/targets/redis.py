import json

from tests.sinks.target import Target
from tests.support.relay import Relay
from tests.support.servers import RedisServer


class Server(Target):
    upserts = False
    options = {"items_key": "%(bean)s"}

    def __init__(self, folder):
        self.server = RedisServer(folder, options=("--proto-max-bulk-len", "2mb"))
        self.client = self.server.client
        self.relay = Relay(self.server.port)
        self.url = f"redis://127.0.0.1:{self.relay.port}"
        self.bad_url = f"redis://nobody:hunter2@127.0.0.1:{self.relay.port}"

    def read(self, name):
        return [json.loads(item) for item in self.client.lrange(name, 0, -1)]

    def refusable(self, name):
        return "x" * 2_200_000

    def outage(self):
        return self.relay.cut()

    def close(self):
        self.relay.close()
        self.client.close()
        self.server.kill()

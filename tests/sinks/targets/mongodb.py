"""A real mongod, behind a relay that can be cut."""

import datetime as dt
import math
import subprocess
from decimal import Decimal

import pymongo
from bson import Decimal128

from tests.sinks.target import Target
from tests.support.relay import Relay
from tests.support.servers import SERVERS, free_port, program


class Server(Target):
    def __init__(self, folder):
        mongod, port = program("mongod", "micromamba install -c conda-forge mongodb", [SERVERS / "bin"]), free_port()
        place = ["--bind_ip", "127.0.0.1", "--port", str(port), "--dbpath", str(folder), "--nounixsocket"]
        small = ["--wiredTigerCacheSizeGB", "0.25", "--setParameter", "diagnosticDataCollectionEnabled=false"]
        self.relay = Relay(port)
        self.client = pymongo.MongoClient("127.0.0.1", port, tz_aware=True)
        self.process = subprocess.Popen([mongod, *place, *small], stdout=subprocess.DEVNULL)
        self.database = self.client.shop
        self.url = f"mongodb://127.0.0.1:{self.relay.port}/shop?serverSelectionTimeoutMS=1500"
        self.bad_url = f"mongodb://nobody:hunter2@127.0.0.1:{port}/shop"
        try:
            self.database.command("ping")
        except BaseException:
            self.close()
            raise

    def read(self, name):
        return [_plain(document) for document in self.database[name].find({}, {"_id": False})]

    def refusable(self, name):
        self.database.command("collMod", name, validator={"text": {"$ne": "refuse me"}})
        return "refuse me"

    def outage(self):
        return self.relay.cut()

    def close(self):
        self.client.close()
        self.relay.close()
        self.process.kill()
        self.process.wait()


def _plain(value):
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    # BSON does not say which annotation a value had: a long whole number is read as an int, and midnight as a date.
    if isinstance(value, Decimal128):
        text = f"{value.to_decimal():f}"
        return int(text) if text.lstrip("-").isdigit() and abs(int(text)) >= 2**63 else text
    if isinstance(value, dt.datetime):
        return (value.date() if value.time() == dt.time() else value).isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    return value

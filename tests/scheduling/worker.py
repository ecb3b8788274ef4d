"""Drives a store by hand, on a clock that only the test moves."""

from scrapy.settings import Settings
from scrapy.utils.misc import load_object

from scrapy_beans.frontier import STORES
from scrapy_beans.frontier.store import Changes, Done, Entry, FailedPage
from scrapy_beans.runtime.limiter import Capacity


class Worker:
    def __init__(self, runner, settings, spider="shop"):
        self.now = 1000.0
        self.run, self.settings, self.spider = runner.run, Settings(settings), spider
        self.open()

    def build(self):
        kind = load_object(STORES[self.settings["BEANS_FRONTIER"]])
        return kind.from_settings(self.settings, self.spider, lambda: self.now)

    def open(self):
        self.store = self.build()
        self.opening = self.run(self.store.open())
        return self.opening

    def reopen(self, after=0):
        self.run(self.store.close())
        self.now += after
        return self.open()

    def die(self):
        """Another worker takes over, once the leases have run out."""
        self.run(self.store.abandon())
        self.now += 100
        return self.open()

    def exchange(self, added=(), done=(), room=None, **others):
        done = [each if isinstance(each, Done) else Done(each) for each in done]
        return self.run(self.store.exchange(Changes(list(added), done, **others), room or Capacity(100, 100)))

    def failures(self):
        async def listed():
            return [failure async for failure in self.store.failures()]

        return self.run(listed())

    def claim(self, key, owner, lease=None):
        is_won = self.run(self.store.claim(key, owner, lease))
        if lease:
            (lease.claims.won if is_won else lease.claims.refused).add(key)
        return is_won

    def notes(self, prefix):
        return self.run(self.store.notes(prefix))


def entry(name, parent=None, host="h", **options):
    return Entry(f"http://{host}/{name}", name, host, name.encode(), parent, **options)


def failed(lease, reason="HTTP 500", time=1000.0):
    name = lease.payload
    failure = FailedPage(name.encode(), f"http://{lease.host}/{name}", lease.host, name, reason, time)
    return Done(lease, failure.key, failure=failure)


def names(reply):
    return [lease.payload for lease in reply.leases]

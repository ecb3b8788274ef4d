"""A random crawl of a shop that has bad days: the scenario, its spider, and the site, which knows what is owed."""

import gzip
import itertools
import json
import random
import threading
from dataclasses import dataclass

from tests.support.site import Reply, redirect

SECTIONS, PER_PAGE, PER_SECTION = "ab", 4, 10
PAGE_FAULTS = ["500", "cut", "cut gzip", "redirect to login", "login page"]
FAULTS = {"c": PAGE_FAULTS, "p": PAGE_FAULTS, "stock": PAGE_FAULTS, "manual": [*PAGE_FAULTS, "empty"]}
LOGIN_PAGE = """<!doctype html><html><h1>Please log in</h1>
<form method="post"><input name="user"><input name="password" type="password"></form></html>"""


@dataclass
class Scenario:
    seed: int
    frontier: str
    workers: int
    sink: str | None
    features: list[str]
    depth_limit: int
    lanes: int
    faults: dict[str, tuple[str, bool]]
    """By path: what goes wrong, and whether it lasts until the site is mended or happens once."""
    events: list[tuple[int, str]]
    """What happens as the site gets its nth request."""

    @classmethod
    def of(cls, seed):
        chance = random.Random(seed)
        frontier = chance.choice(["memory", "disk", "disk", "redis", "redis"])
        workers = chance.choice([1, 2]) if frontier == "redis" else 1
        sink = chance.choice([None, "sqlite", "redis"])
        features = [name for name in ("unique", "revisit", "login", "files") if chance.random() < 0.5]
        features += chance.choice([[], ["ajax"], ["optional ajax"]])
        kinds = (
            ["c", "p", "p"] + ["stock"] * any("ajax" in name for name in features) + ["manual"] * ("files" in features)
        )
        faults = {}
        for kind in chance.choices(kinds, k=chance.randrange(5)):
            section = chance.choice(SECTIONS)
            place = f"{section}/{chance.randrange(3)}" if kind == "c" else f"{section}{chance.randrange(PER_SECTION)}"
            path = f"/{kind}/{place}" + ".pdf" * (kind == "manual")
            faults[path] = chance.choice(FAULTS[kind]), chance.random() < 0.7
        possible = ["sink outage"] * bool(sink) + ["redis outage"] * (frontier == "redis")
        possible += [chance.choice(["kill", "kill", "stop"])] * (frontier != "memory" or chance.random() < 0.3)
        # Few moments, so that events often coincide.
        moments = chance.sample(range(1, 18), 2)
        events = [(chance.choice(moments), name) for name in [*possible, "move"] if chance.random() < 0.6]
        depth_limit, lanes = chance.choice([0, 0, 1, 2]), chance.choice([1, 8])
        return cls(seed, frontier, workers, sink, features, depth_limit, lanes, faults, events)

    def spider(self):
        def given(feature, text):
            return text if feature in self.features else ""

        return f"""
        from scrapy_beans.runtime.engine import EngineAdapter
        class Listing(Bean, url="/c/{{section}}/{{n}}", emit=False, reject="Please log in"):
            links: list[str] = Link("a", follow=True)
        class Row(Bean, url="/c/{{section}}/{{n}}", each="li", key="sku", reject="Please log in",
                  {given("unique", 'pipelines=[Unique("sku")]')}):
            sku: str = Text("a")
        class Product(Bean, url="/p/{{sku}}", key="sku", reject="Please log in", {given("revisit", "revisit=3600,")}
                      {given("unique", 'pipelines=[Unique("title")]')}):
            sku: str = Param()
            title: str = Text("h1")
            sizes: list[int] = Text("i")
            {given("ajax", 'stock: int = Ajax("/stock/{sku}", Json("$.stock"))')}
            {given("optional ajax", 'stock: int | None = Ajax("/stock/{sku}", Json("$.stock"))')}
            {given("files", 'manual: StoredFile = File("a", download=True)')}
        class S(BeanSpider):
            name, beans = "s", [Listing, Row, Product]
            start_urls = [f"{{SITE}}/c/{{section}}/0" for section in {SECTIONS!r}]
            {given("login", 'login = Login(SITE + "/login", form={"user": "u", "password": "p"}, expect="Welcome")')}

            async def closed(self, reason):
                if self.settings["BEANS_FRONTIER"] == "memory":
                    failures = EngineAdapter(self.crawler).scheduler.store.failures()
                    with open("failed.json", "w") as file:
                        json.dump([failure.url async for failure in failures], file)
        """


def sizes_of(sku):
    return random.Random(sku).sample(range(10**6), 200)


def manual_of(sku):
    return f"%PDF-1.4 {sizes_of(sku)}\n%%EOF\n".encode()


class TroubledShop:
    """Each section is a list in pages, newest first. Its first page also links to the other section."""

    def __init__(self, scenario, on_event):
        self.scenario, self.on_event = scenario, on_event
        self.faults, self.events = dict(scenario.faults), list(scenario.events)
        self.lists = {section: [f"{section}{n}" for n in range(PER_SECTION)] for section in SECTIONS}
        self.lists["b"].insert(5, "a1")
        self._shown = {}
        self._count = itertools.count(1)
        self._lock = threading.Lock()

    def mend(self):
        self.faults, self.events = {}, []

    def move(self):
        for section, skus in self.lists.items():
            skus[:0] = [f"{section}-new{n}" for n in range(2)]

    def owed(self):
        """The paths of the pages on the way to each (bean, sku), going by what each list page showed last."""
        ways, limit = {}, self.scenario.depth_limit or 99
        for section in SECTIONS:
            way, has_more = [], True
            while has_more and len(way) <= limit:
                depth = len(way)
                skus, has_more = self._shown.get((section, depth)) or self._page(section, depth)
                way.append(f"/c/{section}/{depth}")
                for sku in skus:
                    ways.setdefault(("row", sku), set()).update(way)
                    if depth < limit:
                        ways.setdefault(("product", sku), set()).update(way, [f"/p/{sku}"])
        return ways

    def __call__(self, hit):
        if hit.path == "/login":
            return Reply("Welcome", headers={"Set-Cookie": "session=1"}) if hit.method == "POST" else LOGIN_PAGE
        with self._lock:
            count = next(self._count)
        for name in [name for moment, name in self.events if moment == count]:
            self.move() if name == "move" else self.on_event(name)
        if "login" in self.scenario.features and "session=1" not in hit.headers.get("Cookie", ""):
            return redirect("/login")
        fault, lasts = self.faults.get(hit.path, (None, True))
        if not lasts:
            self.faults.pop(hit.path, None)
        body, kind = self._content(hit.path, is_shown=fault is None)
        packed = gzip.compress(body)
        return {
            None: Reply(body, headers={"Content-Type": kind}),
            "500": Reply(status=500),
            "empty": Reply(b"", headers={"Content-Type": kind}),
            "cut": Reply(body[: len(body) // 2], headers={"Content-Length": len(body), "Connection": "close"}),
            "cut gzip": Reply(
                packed[: len(packed) * 2 // 3], headers={"Content-Type": kind, "Content-Encoding": "gzip"}
            ),
            "redirect to login": redirect("/login"),
            "login page": LOGIN_PAGE,
        }[fault]

    def _page(self, section, number):
        rest = self.lists[section][number * PER_PAGE :]
        return rest[:PER_PAGE], len(rest) > PER_PAGE

    def _content(self, path, *, is_shown):
        _, kind, name, *rest = path.split("/")
        if kind == "stock":
            return json.dumps({"stock": sizes_of(name)[0]}).encode(), "application/json"
        if kind == "manual":
            return manual_of(name.removesuffix(".pdf")), "application/pdf"
        if kind == "p":
            sizes = "".join(f"<i>{size}</i>" for size in sizes_of(name))
            return f'<html><h1>Tea {name}</h1><a href="/manual/{name}.pdf">PDF</a>{sizes}</html>'.encode(), "text/html"
        number = int(rest[0])
        skus, has_more = page = self._page(name, number)
        if is_shown:
            self._shown[name, number] = page
        html = "".join(f'<a href="/c/{other}/0">{other}</a>' for other in SECTIONS if not number)
        html += "".join(f'<li><a href="/p/{sku}">{sku}</a></li>' for sku in skus)
        html += f'<a href="/c/{name}/{number + 1}">next</a>' * has_more
        return f"<html>{html}</html>".encode(), "text/html"

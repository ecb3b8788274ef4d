import asyncio
import json
from decimal import Decimal

from scrapy.exceptions import DropItem

from scrapy_beans import Ajax, Bean, Custom, Json, Nested, Page, Text, extract_async
from tests.support.beans import read

SITE = "https://shop.example"


def run(bean, page, answer):
    requests = []

    async def fetch(request):
        requests.append(request)
        return answer(request)

    return asyncio.run(extract_async(bean, page, fetch=fetch, url=f"{SITE}/p/7")), requests


def test_placeholders_are_filled_in_dependency_order():
    class Product(Bean, url="/p/{id}"):
        total: str = Custom(lambda context: ",".join(sorted(context.values)))
        stock: int = Ajax("/stock", Json("$.n"), json={"n": "{count}", "p": "{price}", "t": "{{{id}}}"})
        count: int = Ajax("/count/{name}?id={id}", Json("$.n"))
        extra: int | None = Ajax("/extra/{absent}", Json("$.n"))
        name: str = Text("b")
        price: Decimal = Text("i")
        absent: str | None = Text("u")

    product, (count, stock) = run(Product, "<b>a/b c</b><i>1.5</i>", lambda request: Page('{"n": 3}'))
    assert (count.method, count.url) == ("GET", f"{SITE}/count/a%2Fb%20c?id=7")
    assert (stock.method, json.loads(stock.body)) == ("POST", {"n": 3, "p": 1.5, "t": "{7}"})
    assert (product.stock, product.extra, product.total) == (3, None, "absent,count,extra,name,price,stock")


def test_independent_requests_run_together():
    class Pair(Bean):
        a: int = Ajax("/a", Json("$"))
        b: int = Ajax("/b", Json("$"))

    async def main():
        both = asyncio.Barrier(2)

        async def fetch(request):
            await both.wait()
            return Page("1")

        return await asyncio.wait_for(extract_async(Pair, "", fetch=fetch, url=SITE), 10)

    assert asyncio.run(main()) == Pair(a=1, b=1)


def test_a_bad_status_costs_only_an_optional_field(caplog):
    class Product(Bean):
        price: int | None = Ajax("/price", Json("$"), form={"a": "b c"})

    product, (request,) = run(Product, "", lambda request: Page("5", status=503))
    assert (product.price, request.body) == (None, b"a=b+c")
    assert caplog.messages[0].startswith(f"Product.price: POST {SITE}/price answered with status 503")


def test_pages_are_joined_until_a_cycle_or_the_limit():
    pages = {
        f"{SITE}/{n}": json.dumps({"v": v, "next": f"/{n % 3 + 1}"}) for n, v in {1: [1], 2: [], 3: [2, 3]}.items()
    }
    assert read(list[int], Ajax("/1", Json("$.v"), next=Json("$.next")), "", responses=pages) == [1, 2, 3]
    assert read(list[int], Ajax("/1", Json("$.v"), next=Json("$.next"), max_pages=2), "", responses=pages) == [1]


def test_a_reply_fills_the_fields_bean_type():
    class Entry(Bean):
        n: int = Json("$.n")

    replies = {f"{SITE}/one": '{"n": 1}', f"{SITE}/all": '[{"n": 1}, {"n": 2}]'}
    assert read(Entry, Ajax("/one"), "", responses=replies) == Entry(n=1)
    assert read(list[Entry], Ajax("/all"), "", responses=replies) == [Entry(n=1), Entry(n=2)]


def test_a_row_discarded_after_its_request_gives_way_to_the_next():
    class Offer(Bean):
        name: str = Text(None)
        stock: int = Ajax("/{name}", Json("$"))

        def clean(self):
            if not self.stock:
                raise DropItem("sold out")

    replies = {f"{SITE}/a": "0", f"{SITE}/b": "2"}
    assert read(Offer | None, Nested("li"), "<li>a<li>b", responses=replies) == Offer(name="b", stock=2)


def test_false_ends_the_pages(caplog):
    pages = {f"{SITE}/1": '{"v": [1], "next": "/2"}', f"{SITE}/2": '{"v": [2], "next": false}'}
    assert read(list[int], Ajax("/1", Json("$.v"), next=Json("$.next")), "", responses=pages) == [1, 2]
    assert caplog.messages == []


def test_an_array_does_not_pass_for_an_empty_bean(caplog):
    class Entry(Bean):
        n: int | None = Json("$.n")

    assert read(Entry | None, Ajax("/all"), "", responses={f"{SITE}/all": '[{"n": 1}]'}) is None
    assert "Annotate the field as a list" in caplog.text


def test_headers_do_not_follow_next_to_another_host():
    class Paged(Bean):
        rows: list[int] = Ajax("/a", Json("$.rows"), headers={"X-Token": "t"}, next=Json("$.next"))

    following = iter(["/b", "https://other.example/c", None])
    _, requests = run(Paged, "<p>", lambda request: Page(json.dumps({"rows": [1], "next": next(following)})))
    assert [request.headers.get("X-Token") for request in requests] == ["t", "t", None]

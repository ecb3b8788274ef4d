import asyncio
from concurrent.futures import ThreadPoolExecutor

from scrapy_beans import Ajax, Bean, Json, Nested, Page, Text
from scrapy_beans.dryrun.attempts import AttemptRecorder
from scrapy_beans.extraction import read_page

URL = "https://shop.example/p"


class Offer(Bean):
    size: int = Text("b")


class Product(Bean):
    title: str | None = Text("h1")
    offers: list[Offer] = Nested("li")
    price: int | None = Ajax("/price", Json("$.price"))
    stock: int | None = Ajax("/price", Json("$.stock"))


async def fetch(request):
    await asyncio.sleep(0)
    return Page('{"price": 3}', request.url)


def read_together(*readings):
    async def read():
        return await asyncio.gather(
            *(read_page(Product, Page(html, URL), fetch=fetch, params={}, observer=each) for html, each in readings)
        )

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, read()).result()


def test_each_field_is_recorded_even_in_a_dropped_row():
    recorder = AttemptRecorder()
    (outcome,) = read_together(("<li><b>5</b></li><li><b>big</b></li>", recorder))
    assert outcome.beans == [Product(title=None, offers=[Offer(size=5)], price=3, stock=None)]
    assert [
        {name: "failed" if each.error else each.found for name, each in attempt.fields.items()}
        for attempt in recorder.attempts
    ] == [{"title": False, "offers": True, "price": True, "stock": False}, {"size": True}, {"size": "failed"}]


def test_fields_that_share_a_request_both_have_its_reply():
    recorder = AttemptRecorder()
    read_together(("<h1>Tea</h1>", recorder))
    replies = {name: each.reply.text for name, each in recorder.attempts[0].fields.items() if each.reply}
    assert replies == {"price": '{"price": 3}', "stock": '{"price": 3}'}


def test_an_observer_sees_only_its_own_reading():
    first, second = AttemptRecorder(), AttemptRecorder()
    read_together(("<h1>Tea</h1>", first), ("<h1>Cup</h1>", None), ("<h1>Pot</h1>", second))
    assert [[each.scope.values["title"] for each in one.attempts] for one in (first, second)] == [["Tea"], ["Pot"]]

import pytest
from scrapy.http import HtmlResponse

from scrapy_beans import Page

URL = "https://shop.example/"


def page_with(headers):
    return Page.of(HtmlResponse(URL, body=b"<p>", headers=headers))


def test_name_is_found_in_any_case_and_repeated_lines_are_joined():
    for page in (page_with({"link": ["<a>", "<b>"]}), Page("", headers={"link": "<a>", "LINK": "<b>"})):
        assert (page.headers["Link"], page.headers.getlist("lINK")) == ("<a>, <b>", ["<a>", "<b>"])
        assert (page.headers.get("ETag"), len(page.headers)) == (None, 1)


@pytest.mark.parametrize(
    "name", ["Set-Cookie", "Authorization", "X-Api-Key", "X-CSRF-Token", "X-Session-Id", "Authentication-Info"]
)
def test_credential_is_not_kept(name):
    for page in (page_with({name: "hush"}), Page("", headers={name: "hush"})):
        assert (page.headers, name in page.headers, repr(page.headers)) == ({}, False, "{}")


@pytest.mark.parametrize("name", ["X-Next-Page-Token", "X-Ms-Continuation-Token", "X-Author", "X-Keywords"])
def test_header_that_only_looks_secret_is_kept(name):
    assert page_with({name: "7"}).headers[name] == "7"


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_value_is_decoded(encoding):
    assert page_with({"X-Name": "Café".encode(encoding)}).headers["x-name"] == "Café"


def test_content_type_is_the_sites_own_and_a_copy_keeps_the_encoding():
    response = HtmlResponse(URL, body="<p>чай", encoding="koi8-r", headers={"Content-Type": "text/html"})
    page = Page.of(response)._replace(url=URL + "other")
    assert (page.headers["content-type"], page.text) == ("text/html", "<p>чай")


def test_page_that_asks_for_no_header_does_not_go_through_them():
    response = HtmlResponse(URL, body=b"<p>", headers={"Content-Type": "text/html"})
    response.headers.items = None
    assert Page.of(response).text == "<p>"

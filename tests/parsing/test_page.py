"""`Page.of` reads one private attribute of Scrapy's response. These tests fail if Scrapy changes it."""

import pytest
from scrapy.http import HtmlResponse, Response

from scrapy_beans import Page

URL = "https://shop.example/"


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "text/html; charset=utf-8"}])
def test_encoding_that_a_response_was_built_with_beats_its_labels(headers):
    html = '<meta charset="gbk"><p>чай</p>'
    assert Page.of(HtmlResponse(URL, body=html, encoding="koi8-r", headers=headers)).text == html


def test_encoding_that_scrapy_guessed_is_not_taken_for_a_label():
    response = HtmlResponse(URL, body="<p>чай</p>".encode(), headers={"Content-Type": "text/html"})
    assert response.encoding == "utf-8"
    assert Page.of(response).headers == {"Content-Type": "text/html"}


def test_binary_response_is_decoded_by_its_header():
    response = Response(URL, body="чай".encode("koi8-r"), headers={"Content-Type": "text/plain; charset=koi8-r"})
    assert Page.of(response).text == "чай"

import pytest
from scrapy.http import Response

from scrapy_beans.runtime.retry_after import seconds_asked


@pytest.mark.parametrize(
    ("status", "value", "seconds"),
    [
        (429, "7", 7),
        (503, "86400", 300),
        (503, "Wed, 21 Oct 2015 07:28:30 GMT", 30),
        (503, "Wed, 21 Oct 2015 07:00:00 GMT", 0),
        (429, "-1", 0),
        (429, "soon", 0),
        (200, "7", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date(status, value, seconds):
    headers = {"Retry-After": value, "Date": "Wed, 21 Oct 2015 07:28:00 GMT"}
    assert seconds_asked(Response("http://shop.example", status=status, headers=headers)) == seconds

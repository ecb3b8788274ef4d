import datetime as dt
from decimal import Decimal

import pytest

from scrapy_beans.pipelines.data import canonical_data

EAST = dt.timezone(dt.timedelta(hours=2))


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        (Decimal("1.50"), "1.5"),
        (Decimal("100.00"), "100"),
        (Decimal("1E+2"), "100"),
        (dt.datetime(2020, 1, 1, 2, tzinfo=EAST), "2020-01-01T00:00:00+00:00"),
        (dt.datetime(1, 1, 1, tzinfo=EAST), "0001-01-01T00:00:00+02:00"),
        ((Decimal("2.0"), "2.0", None), ["2", "2.0", None]),
    ],
)
def test_stored_keys_keep_their_spelling(value, spelling):
    assert canonical_data(value) == spelling

import datetime as dt

import pytest

from scrapy_beans import Bean, Custom, DeclarationError, ExtractionError, First, Text, extract


def read(text, timezone="Europe/Berlin", annotation=dt.datetime, **options):
    field = Text("p", timezone=timezone, **options)
    bean = type("Event", (Bean,), {"__annotations__": {"at": annotation}, "at": field})
    return extract(bean, f"<p>{text}").at.isoformat()


@pytest.mark.parametrize(
    ("text", "zone", "moment"),
    [
        ("2024-12-23 14:00", "Europe/Berlin", "2024-12-23T14:00:00+01:00"),
        ("July 1, 2024 2pm", "Europe/Berlin", "2024-07-01T14:00:00+02:00"),
        ("2024-07-01", "Europe/Berlin", "2024-07-01T00:00:00+02:00"),
        ("2024-07-01T14:00Z", "Europe/Berlin", "2024-07-01T14:00:00+00:00"),
        ("2024-07-01 14:00 GMT", "Europe/London", "2024-07-01T14:00:00+00:00"),
        ("2024-07-01 14:00 (CEST)", "Europe/Berlin", "2024-07-01T14:00:00+02:00"),
        ("2024-10-27 02:30 CEST", "Europe/Berlin", "2024-10-27T02:30:00+02:00"),
        ("2024-10-27 02:30 CET", "Europe/Berlin", "2024-10-27T02:30:00+01:00"),
        ("Mon, 23 Dec 2024 13:00:05 CST", "Asia/Shanghai", "2024-12-23T13:00:05+08:00"),
        ("Mon, 23 Dec 2024 13:00:05 EST", "Europe/Berlin", "2024-12-23T13:00:05-05:00"),
        ("2018-11-04", "America/Sao_Paulo", "2018-11-04T01:00:00-02:00"),
        ("2024-11-03", "America/Havana", "2024-11-03T00:00:00-04:00"),
    ],
)
def test_time_that_names_no_zone_gets_this_one(text, zone, moment):
    assert read(text, zone) == moment


@pytest.mark.parametrize(
    ("text", "zone", "message"),
    [
        ("2024-03-31 02:30", "Europe/Berlin", "never came in Europe/Berlin"),
        ("2024-10-27 02:30", "Europe/Berlin", r"came twice in Europe/Berlin, at \+0200 and at \+0100"),
        ("2018-11-04 00:00", "America/Sao_Paulo", "never came"),
        ("2024-03-31 02:30 CET", "Europe/Berlin", "'CET' changes the time"),
        ("2024-07-01 14:00 PDT", "Europe/Berlin", "'PDT' changes the time"),
    ],
)
def test_time_that_is_not_one_moment_is_an_error(text, zone, message):
    with pytest.raises(ExtractionError, match=message):
        read(text, zone)


def test_zone_with_a_format():
    assert read("03/04/24 08:00", format="%d/%m/%y %H:%M") == "2024-04-03T08:00:00+02:00"
    assert read("1700002800", format="unix") == "2023-11-15T00:00:00+01:00"
    assert read("1700002800", annotation=dt.date, format="unix") == "2023-11-15"


def test_nearest_zone_applies_and_other_types_ignore_the_beans():
    class Event(Bean, timezone="Asia/Tokyo"):
        plain: dt.datetime = Text("p")
        wrapped: list[dt.datetime] = First(Text("p"), timezone="UTC")
        made: dt.datetime = Custom(lambda context: dt.datetime(2024, 1, 2))
        hour: dt.time = Text("p")
        text: str = Text("p")

    event = extract(Event, "<p>2024-01-02 03:00")
    assert [f"{each:%z}" for each in (event.plain, *event.wrapped, event.made)] == ["+0900", "+0000", "+0900"]
    assert (event.hour, event.text) == (dt.time(3), "2024-01-02 03:00")


@pytest.mark.parametrize("zone", ["Berlin", "europe/berlin", "+02:00", "EST", "localtime", "Europe", ""])
def test_unknown_zone_is_refused(zone):
    with pytest.raises(DeclarationError, match="timezone="):
        read("", zone)
    with pytest.raises(DeclarationError, match="timezone="):

        class Event(Bean, timezone=zone):
            at: dt.datetime = Text("p")


@pytest.mark.parametrize("annotation", [str, dt.time])
def test_zone_on_a_field_that_cannot_use_it_is_refused(annotation):
    with pytest.raises(DeclarationError, match="has no effect"):
        read("", annotation=annotation)

from decimal import Decimal

import pytest

from scrapy_beans import Bean, DeclarationError, ExtractionError, Json, Text, extract


def read(text, annotation=int, lang="en", kind=Text, selector="p"):
    bean = type("File", (Bean,), {"__annotations__": {"size": annotation}, "size": kind(selector, format="bytes")})
    return extract(bean, f"<html lang={lang}><p>{text}" if kind is Text else text).size


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("44 B", 44),
        ("0 bytes", 0),
        ("1,234", 1234),
        ("1,234 bytes", 1234),
        ("44 KiB", 45_056),
        ("44kb", 44_000),
        ("1.1&nbsp;KiB", 1126),
        ("1,024 KB", 1_024_000),
        ("Download (PDF, 1.5 MB)", 1_500_000),
        (".5 GiB", 2**29),
        ("2 terabytes", 2 * 10**12),
        ("1 234,5 Ko", 1_234_500),
        ("1,5 МБ", 1_500_000),
    ],
)
def test_size_in_bytes(text, size):
    assert (read(text), type(read(text))) == (size, int)


def test_separator_follows_the_language_and_other_types_keep_the_fraction():
    assert (read("1.250 MB"), read("1.250 MB", lang="de")) == (1_250_000, 1_250_000_000)
    assert (read("1.1 KiB", Decimal), str(read("1.5 MB", Decimal))) == (Decimal("1126.4"), "1500000")
    assert read('{"a": "1 KiB", "b": 7}', dict[str, int], kind=Json, selector="$") == {"a": 1024, "b": 7}


@pytest.mark.parametrize(
    "text",
    [
        "1.2K",
        "44 Mb",
        "8 Mbit",
        "5 MB/s",
        "10-20 MB",
        "2 x 8 GB",
        "1 GB of 2 GB",
        "12 files",
        "-5 MB",
        "1.5 B",
        "-",
        "5 million bytes",
        "3 books",
        "5 to go",
        "1 2 MB",
    ],
)
def test_doubtful_size_is_an_error(text):
    with pytest.raises(ExtractionError, match=r"File\.size"):
        read(text)


def test_size_needs_a_number_type():
    with pytest.raises(DeclarationError, match="gives a number"):
        read("1 B", str)

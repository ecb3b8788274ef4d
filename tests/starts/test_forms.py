import pytest

from scrapy_beans.errors import DeclarationError
from scrapy_beans.starts import StartFile

A, B = "https://shop.example/a", "https://shop.example/b"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(name, content, encoding=None):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        bad = []
        return [request.url for request in StartFile(name, encoding).requests(bad.append)], bad

    return read


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_form_gives_the_same_requests(read, codec, newline):
    for name, text in [
        ("s.txt", f"# shops\n\n  {A}\xa0 # first\n\ufeff{B}"),
        ("s.txt", f"URL\n{A}\n{B}\n"),
        ("s.csv", f'{A}\n"{B}"\n'),
        ("s.csv", f'Shops, all\n\n Name , URL \n"x,\ny", "{A}" \n,\n# z,{A}\nName,URL\nz,{B},\n'),
        ("s.csv", f"sep=;\nURL;;\nName;Url;\na,b;{A};\n;;\nc;{B}"),
        ("s.csv", f"From https://shop.example\n#,start url\n1,{A}\n2,{B}\n"),
        ("s.tsv", f"name\turl\n\t{A}\nb\t{B}\n"),
        ("s.json", f'[\n {{"URL": "{A}", "form": null}},\n // next\n "{B}",\n]'),
        ("s.json", f'{{\n"url": "{A}"\n}}\n{{"url":\n"{B}"}}'),
        ("s.jsonl", f'{{"url": "{A}"}}\n\n"{B}"\n'),
    ]:
        assert read(name, text.replace("\n", newline).encode(codec)) == ([A, B], []), text


@pytest.mark.parametrize(
    ("codec", "word", "escaped"),
    [
        ("gbk", "绿茶", "%E7%BB%BF%E8%8C%B6"),
        ("cp1250", "Łódź", "%C5%81%C3%B3d%C5%BA"),
        ("cp1252", "café", "caf%C3%A9"),
    ],
)
def test_a_legacy_encoding_is_never_guessed(read, codec, word, escaped):
    content = f"{A}\n{B}/{word}\n".encode(codec)
    urls, (bad,) = read("s.txt", content)
    assert urls == [A]
    assert bad.startswith("s.txt:2: the line is not valid utf-8")
    assert "start_file_encoding" in bad
    assert read("s.txt", content, codec) == ([A, f"{B}/{escaped}"], [])


def test_a_legacy_file_with_no_readable_entry_stops_the_crawl(read):
    with pytest.raises(DeclarationError, match=r"s\.txt:1: the line is not valid utf-8.*start_file_encoding"):
        read("s.txt", f"{A}/Łódź".encode("cp1250"))


def test_an_undecodable_entry_is_not_quoted(read):
    entry = f'{{"url": "{B}/café", "headers": {{"Authorization": "s3cret"}}}}'
    _, (bad,) = read("s.jsonl", f'"{A}"\n{entry}'.encode("cp1252"))
    assert "s3cret" not in bad


def test_legacy_bytes_outside_the_entries_do_no_harm(read):
    assert read("s.csv", f"Città,url\nŁódź,{A}\n".encode("cp1250", "replace")) == ([A], [])


def test_the_encoding_can_be_named(read, caplog):
    assert read("s.txt", f"{A}/차".encode("cp949"), "cp949") == ([f"{A}/%EC%B0%A8"], [])
    assert caplog.text == ""


def test_a_comma_stays_in_the_url_of_a_single_column(read):
    assert read("s.csv", f"url\n{A}?n=1,2;3\n") == ([f"{A}?n=1,2;3"], [])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.txt", f"{A}\nshop.example/x\n{B}", "s.txt:2: the url is not an absolute URL"),
        ("s.txt", f"{A}\n{A} Tea\n{B}", "s.txt:2: the line holds more than a URL"),
        ("s.txt", f"{A}\n{A}/{{1..x}}\n{B}", "s.txt:2: Bad range"),
        ("s.txt", f"# 绿茶和红茶\n{A}\n{A}".encode() + b"\xff\n" + B.encode(), "s.txt:3: "),
        ("s.csv", f"{A}\n{A},Tea\n{B}", "s.csv:2: the row may have several cells"),
        ("s.csv", f"n,url\n1,{A}\n2,{A}?n=1,2\n3,{B}", "s.csv:3: too many cells"),
        ("s.csv", f'n,url\n1,{A}\n"2,{A}\n3,{B}', "s.csv:3: the row is not CSV"),
        ("s.csv", f'n,url\n"1\n1",{A}\n2,\n3,{B}', "s.csv:4: the entry has no url"),
        ("s.csv", f"n,url\n1,{A}\n#1 shop,{A}\n3,{B}", "s.csv:3: a row or a comment?"),
        ("s.jsonl", f'{{"url": \n"{A}"\n"{B}"', "s.jsonl:1: "),
        ("s.json", f'["{A}",\n\n{{"url": "{A}", "header": {{}}}},\n"{B}"]', "s.json:3: unknown key 'header'"),
        ("s.json", f'["{A}",\n{{"url": "{A}", "url": "{B}"}},\n"{B}"]', "s.json:2: 'url' is given twice"),
    ],
)
def test_a_bad_line_costs_only_itself(read, name, content, message):
    urls, (bad,) = read(name, content)
    assert urls == [A, B]
    assert bad.startswith(message)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.txt", "# nothing\n", "s.txt gives no request"),
        ("s.csv", f"name,link\na,{A}\n", "a header with a url column"),
        ("s.csv", f"url,Cookie\n{A},a=1\n", "s.csv:1: the column 'cookie' looks like an option"),
        ("s.csv", f"url,form.q\n{A},tea\n", "the column 'form.q' looks like an option"),
        ("s.csv", f"url,URL\n{A},{B}\n", "two url columns"),
        ("s.json", f'["{A}",\n{{url: 1}}]', "s.json:2: not JSON at column 2"),
        ("s.json", f'["{A}",\n', "no closing ]"),
        ("s.xlsx", b"PK\x03\x04\x14\0", "is not text"),
    ],
)
def test_an_unusable_file_is_refused(read, name, content, message):
    with pytest.raises(DeclarationError, match=message):
        read(name, content)

import pytest

from scrapy_beans.downloading.proxies.sources import first_proxies, source_of
from scrapy_beans.errors import SettingsError


def read(value):
    return [(proxy.address, proxy.login) for proxy in first_proxies(source_of(value), ["http", "https"])]


@pytest.mark.parametrize(
    ("line", "address", "login"),
    [
        (" Gate.example:80  # ours", "http://gate.example:80", None),
        ("https://gate.example/", "https://gate.example:443", None),
        ("[::1]:3128", "http://[::1]:3128", None),
        ("ann:p@s:s/#?@gate.example:80", "http://gate.example:80", "ann:p@s:s/#?"),
        ("http://ann:p%40ss@gate.example:80", "http://gate.example:80", "ann:p@ss"),
        ("gate.example:80:ann:p%40:s@x:1", "http://gate.example:80", "ann:p%40:s@x:1"),
        ("gate:80:ann:p@ss", "http://gate:80", "ann:p@ss"),
    ],
)
def test_forms_of_a_proxy(line, address, login):
    assert read([line]) == [(address, login)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "list").write_bytes("a:1\r\n# spare\r\n\r\nb:2:ann:pä\r\na:1".encode(encoding))
    assert read(tmp_path / "list") == [("http://a:1", None), ("http://b:2", "ann:pä")]


def test_a_password_in_a_legacy_encoding_is_not_guessed_or_shown(tmp_path):
    (tmp_path / "list").write_bytes("a:1\nb:2:ann:s3cretŁ".encode("cp1250"))
    with pytest.raises(SettingsError, match="line 2 is not valid UTF-8; save the file as UTF-8") as refusal:
        read(tmp_path / "list")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("a:1,ann:s3cret@b:99999", "line 2 is not a proxy"),
        ('["socks5://ann:s3cret@b:1"]', "line 1 is a SOCKS proxy"),
        ([], "holds no proxy"),
        ("missing.txt", "cannot be read"),
        ("redis://:s3cret@127.0.0.1/0", "key=NAME"),
    ],
)
def test_bad_lists_are_refused_without_the_password(value, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        read(value)
    assert "s3cret" not in str(refusal.value)

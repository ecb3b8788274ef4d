import pytest

from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.encoding import check_encoding, decode


@pytest.mark.parametrize(
    ("text", "codec", "override", "content_type"),
    [
        ("<meta charset=big5>镕€", "gb18030", "gb2312", "text/html; charset=utf-8"),
        ("<meta charset=big5>價格", "utf-8-sig", None, "text/html; charset=gbk"),
        ("價格", "utf-8-sig", "utf-8", None),
        ("價格", "utf-16", None, None),
        ("<meta charset=big5>“é”", "cp1252", None, 'text/html; Charset="ISO-8859-1"'),
        ("<!-- <meta charset=gbk> --><meta charset='big5'/>價格", "big5", None, "text/html; charset=none"),
        ("<META content='text/html; charset=sjis' HTTP-EQUIV=Content-Type>①", "cp932", None, None),
        ("<meta name=description content='charset=gbk'>价格", "utf-8", None, None),
        ("<meta charset=utf-16>价格", "utf-8", None, None),
        ("<?xml version='1.0' encoding='koi8-r'?>чай", "koi8-r", None, None),
        ("<p>这是一家卖茶叶的商店，我们的价格很便宜，欢迎大家来购买。</p>", "gbk", None, None),
    ],
)
def test_the_most_trusted_label_wins(text, codec, override, content_type):
    assert decode(text.encode(codec), override=override, content_type=content_type) == text


def test_cut_utf8_is_still_utf8():
    assert decode("云雾绿茶的价格".encode()[:-1], override=None, content_type=None) == "云雾绿茶的价\ufffd"


def test_only_unknown_labels_are_refused():
    check_encoding("GBK")
    with pytest.raises(DeclarationError, match="klingon"):
        check_encoding("klingon")

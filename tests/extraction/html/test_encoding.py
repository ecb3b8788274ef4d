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


SHORT = {
    "gbk": ["茶叶", "云雾绿茶", "价格：39元", "北京市朝阳区", "联系我们", "臺灣高山烏龍茶價格"],
    "big5": ["臺灣價格", "高山烏龍茶", "聯絡我們", "商品名稱：茶葉"],
    "shift_jis": ["お茶の価格", "東京都", "こんにちは", "商品一覧"],
    "euc-jp": ["お茶の価格です"],
    "euc-kr": ["안녕하세요 녹차 가격입니다"],
    "cp1252": ["café", "it’s 20°C", "Größe", "£5", "PROMOÇÃO", "»»»» été", "“Hi” – l’œuvre"],
    "cp1251": ["Зелёный чай из Китая, цена за сто граммов"],
}


@pytest.mark.parametrize(("codec", "text"), [(codec, text) for codec, texts in SHORT.items() for text in texts])
def test_short_pages_are_read_with_a_right_label_a_wrong_one_or_none(codec, text):
    page = f"<title>{text}</title>"
    for label in (codec, "utf-8", "iso-8859-1", "utf-16", "nonsense"):
        for real in (codec, "utf-8"):
            assert decode(page.encode(real), override=None, content_type=f"text/html; charset={label}") == page


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        ("<p>茅台</p>", "gbk", "gb2312"),  # Valid UTF-8 by accident, as are the next two.
        ("<p>小说</p>", "gbk", "gb2312"),
        ("<p>CAFÉ”</p>", "cp1252", "latin1"),
        ("<p>镕喆堃</p>", "gbk", "gb2312"),
        ("<p>我們的商店賣臺灣高山烏龍茶，歡迎光臨。</p>", "big5", "gb2312"),
        ("<p>这是一家卖茶叶的商店，我们的价格很便宜。</p>", "gbk", "shift_jis"),
        ("<meta charset=koi8-r><p>зеленый чай</p>", "koi8-r", "iso-8859-1"),
        ("<p>价格</p>", "utf-16-le", ""),
        ("<p>价格</p>", "utf-16-be", "utf-16"),
        ("<p>价格</p>", "utf-32", ""),
        (f"<script>'<meta charset=gbk>{' ' * 40_000}'</script><meta charset=iso-8859-7>ά", "iso-8859-7", ""),
        ('{"html": "<meta charset=koi8-r>", "name": "云雾绿茶"}', "gbk", ""),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_label_gives_way_only_to_plain_evidence(text, codec, label):
    assert decode(text.encode(codec), override=None, content_type=f"text/html; charset={label}") == text


def test_a_stray_byte_does_not_overturn_utf8():
    body = "<p>价格</p>".encode() + b"\xa9 2020"
    assert decode(body, override=None, content_type="text/html; charset=utf-8") == "<p>价格</p>\ufffd 2020"

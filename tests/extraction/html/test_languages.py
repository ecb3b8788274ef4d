import pytest

from scrapy_beans.extraction.encoding import decode


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("Mağazamız geniş bir çay ve kahve seçeneği sunmaktadır.", "cp1254"),
        ("ร้านของเรามีชาและกาแฟให้เลือกมากมาย จัดส่งทั่วประเทศ", "cp874"),
        ("東京都の天気予報", "iso2022_jp"),
        ("<meta charset=utf-8>東京都", "iso2022_jp"),
        ("<html lang=th>ราคาสินค้าพิเศษ", "cp874"),
        ("<html lang='tr-TR'>fiyatı", "cp1254"),
        ("<html lang=lt>Prekių krepšelis tuščias", "cp1257"),
        ("<html lang=tr>Цена товара со скидкой", "cp1251"),
        ("<html lang=ja>这是一家卖茶叶的商店，我们的价格很便宜", "gbk"),
    ],
)
def test_a_page_with_no_true_label_is_read_by_its_language(text, codec):
    assert decode(text.encode(codec), override=None, content_type=None) == text

import pytest

from scrapy_beans.drafting.url_templates import fits, list_template, template_for


@pytest.mark.parametrize(
    ("paths", "template"),
    [
        (["/p/k1"], "/p/{slug}"),
        (["/p/17.html"], "/p/{id}.html"),
        (["/item.php?itemId=7&utm_source=x"], "/item.php?itemId={item_id}"),
        (["/repo/commit/?id=ab12"], "/repo/commit?id={id}"),
        (["/p/a?position=1", "/p/b?position=2"], "/p/{slug}"),
        (["/w.php?title=A&action=view", "/w.php?title=B&action=view"], "/w.php?title={title}&action=view"),
        (["/2024/05/a/", "/2024/05/b/"], "/{year}/{number}/{slug}"),
        (["/tea/a", "/cups/b"], "/{section}/{slug}"),
        (["/docs/a.html", "/docs/api/b.html"], "/docs/{path:.+}.html"),
        (["/a{b}/1", "/a{b}/2"], "/a%7Bb%7D/{id}"),
        (["/x?class=1", "/x?class=2"], "/x?class={page_class}"),
        (["/app#/mugs/1", "/app#/mugs/2"], "/app#/mugs/{id}"),
        (["/"], "/"),
    ],
)
def test_what_differs_becomes_a_parameter(paths, template):
    urls = [f"https://site.example{path}" for path in paths]
    assert template_for(urls) == template
    assert all(fits(template, url) for url in urls)


def test_a_parameter_shares_a_name_only_with_a_field_of_its_value():
    assert template_for(["https://site.example/p/7"], {"code": "7"}) == "/p/{code}"
    assert template_for(["https://site.example/p/7"], {"id": "A-1"}) == "/p/{page_id}"


def test_a_list_keeps_its_query_but_not_its_page():
    assert list_template("https://site.example/find?q=a%26b&page=1") == "/find?q=a%26b"

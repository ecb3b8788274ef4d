import re

import pytest

from scrapy_beans.routing import Router
from scrapy_beans.routing.shadows import shadow_of


@pytest.mark.parametrize(
    ("templates", "losers"),
    [
        (["/p/new", r"/p/{id:\d+}", "/p/{slug}", "/p/{id}?v={v}", re.compile("/p/"), "*"], []),
        (["/p/{a}", "/p/{b}", "https://shop.example/p/{id}"], []),
        (["/p/{id:(?!new).+}", "/p/{slug}"], []),
        (["/p/{id:[^.]+}", "/p/{slug}"], []),
        (["/p/{rest:.+}", "/p/{slug}"], ["/p/{slug}"]),
        (["/p/{id}", re.compile(r"^https://shop\.example/p/\d+$")], [r"^https://shop\.example/p/\d+$"]),
        ([re.compile("^http"), "*"], ["*"]),
    ],
)
def test_only_a_template_that_loses_every_url_is_shadowed(templates, losers):
    router = Router((template, number) for number, template in enumerate(templates))
    assert [template.source for template, _ in router.routes if shadow_of(router, template)] == losers

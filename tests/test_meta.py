"""Frontiers store these keys, so their texts are frozen here, by lifetime."""

import pytest

from scrapy_beans import meta


@pytest.mark.parametrize(
    ("lifetime", "names"),
    [
        ("INHERITED", "carried carried_failed encoding cookies home agent checked_redirects"),
        ("PAGE", "bean apart trail priority share revisit aliases paging"),
        ("PAGE", "stands_for own_start first chain failed_at links_only followed variant"),
        ("ATTEMPT", "prepared visited unrouted counted"),
        ("STEP", "start confined check accepted lent maxsize_lent proxy_targets proxies_tried hook_counts"),
    ],
)
def test_stored_keys_keep_their_texts(lifetime, names):
    assert {f"beans_{name}" for name in names.split()} <= set(meta.keys_with(meta.Lifetime[lifetime]))


def test_each_key_that_links_must_not_inherit_is_cleared_by_one_component():
    cleared = [*meta.keys_cleared_by("spider"), *meta.keys_cleared_by("scheduler")]
    of_one_page = [*meta.keys_with(meta.Lifetime.PAGE), *meta.keys_with(meta.Lifetime.ATTEMPT)]
    assert sorted(name for name in cleared if name != "is_start_request") == sorted(of_one_page)


def test_every_key_is_declared_once_with_a_lifetime():
    texts = [text for name, text in vars(meta).items() if name.isupper() and isinstance(text, str)]
    declared = [name for lifetime in meta.Lifetime for name in meta.keys_with(lifetime)]
    assert sorted(texts) == sorted([*declared, meta.PREFIX, meta.BROKEN_STREAM, meta.UNCONFIRMED])

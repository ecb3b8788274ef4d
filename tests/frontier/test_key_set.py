from random import Random

from scrapy_beans.frontier.memory import KeySet


def test_it_agrees_with_a_set_while_it_grows_and_shrinks():
    chance, ours, plain = Random(1), KeySet(), set()
    keys = [b"", *(b"%d" % number for number in range(12_000))]
    for _ in range(40_000):
        key, change = chance.choice(keys), "add" if chance.random() < 0.8 else "discard"
        assert (key in ours) == (key in plain)
        getattr(ours, change)(key)
        getattr(plain, change)(key)
    assert 8000 < len(plain) < len(keys)
    assert {key for key in keys if key in ours} == plain

from itertools import pairwise

from scrapy_beans.console.view import History

DAY = 86400


def times_kept(seconds):
    history = History()
    for time in range(0, seconds + 1, 2):
        history.append({"time": time})
        assert len(list(history)) <= 900
    return [point["time"] for point in history]


def test_a_short_crawl_keeps_every_point():
    assert times_kept(1700) == list(range(0, 1701, 2))


def test_a_day_fits_with_its_last_minutes_in_full():
    times = times_kept(DAY)
    assert (times[0], times[-300:]) == (0, list(range(DAY - 598, DAY + 1, 2)))
    assert all(0 < later - earlier <= 180 for earlier, later in pairwise(times))


def test_a_longer_crawl_keeps_its_last_day():
    assert DAY <= 2 * DAY - times_kept(2 * DAY)[0] < 1.1 * DAY

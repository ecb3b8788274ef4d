from scrapy_beans.runtime.log_throttle import LogThrottle


def test_each_kind_is_logged_at_first_and_then_at_powers_of_ten():
    throttle = LogThrottle(3)
    assert [count for count in range(1, 251) if throttle.allows("common")] == [1, 2, 3, 10, 100]
    assert throttle.allows("rare")
    assert throttle.totals() == [("common", 250)]

import sys
import threading
from itertools import islice

import pytest

from scrapy_beans.runtime.blocking import CallThread, backoff


def test_calls_run_in_order_on_one_daemon_and_a_cancelled_one_is_skipped():
    thread, release, ran = CallThread("test"), threading.Event(), []
    thread.submit(release.wait)
    futures = [thread.submit(lambda number=number: ran.append(number)) for number in range(3)]
    futures[1].cancel()
    last = thread.submit(threading.current_thread)
    thread.stop()
    release.set()
    thread.join(30)
    assert (ran, last.result(0), thread.daemon, thread.is_alive()) == ([0, 2], thread, True, False)


def test_a_call_that_exits_does_not_end_the_thread():
    thread = CallThread("test")
    with pytest.raises(SystemExit):
        thread.submit(sys.exit).result(30)
    assert thread.submit(lambda: 7).result(30) == 7
    thread.stop()


def test_an_idle_thread_runs_its_idle_call():
    idled = threading.Event()
    thread = CallThread("test", idle_seconds=0.01, on_idle=idled.set)
    thread.submit(int)
    assert idled.wait(30)
    thread.stop()


def test_pauses_double_up_to_the_longest():
    assert list(islice(backoff(1, 5), 5)) == [1, 2, 4, 5, 5]

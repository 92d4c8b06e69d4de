import itertools
import threading
import time

import pytest

from opt_prep.base.resources import ordered_map
from tests.runs.support import run_python


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_results_come_in_order(jobs):
    def slow(number):
        time.sleep(number % 3 / 1000)
        return -number

    assert list(ordered_map(slow, range(60), jobs)) == [-number for number in range(60)]


def test_threads_really_run_side_by_side():
    barrier = threading.Barrier(3, timeout=30)
    assert sorted(ordered_map(lambda _: barrier.wait(), range(3), 3)) == [0, 1, 2]


def test_a_slow_consumer_holds_the_threads_back():
    source = itertools.count()
    results = ordered_map(str, source, 2)
    next(results)
    time.sleep(0.1)
    results.close()
    assert next(source) < 20


@pytest.mark.parametrize("sound", [0, 1, 7])
@pytest.mark.parametrize("in_reader", [False, True])
def test_an_error_comes_after_the_results_before_it(in_reader, sound):
    def invert(number):
        return 1 / (number - sound)

    results = (
        ordered_map(float, map(invert, range(99)), 3) if in_reader else ordered_map(invert, range(99), 3)
    )
    assert len(list(itertools.islice(results, sound))) == sound
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_a_forked_process_does_not_wait_for_its_parents_turn():
    code = """
        import os
        from opt_prep.base.resources import reading_turn
        with reading_turn(True):
            if not os.fork():
                os._exit(reading_turn(True).locked())
            print(os.wait()[1], reading_turn(True).locked())
    """
    assert run_python(code) == "0 True"

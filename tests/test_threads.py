import time
from itertools import count, islice

import pytest

from pipeline.threads import MOST_THREADS, in_threads


def test_results_keep_their_order_when_later_items_end_first():
    assert list(in_threads(lambda n: time.sleep((9 - n) / 1000) or n * n, range(10))) == [n * n for n in range(10)]


def test_an_endless_stream_is_read_only_a_little_ahead():
    numbers = count()
    assert list(islice(in_threads(abs, numbers), 3)) == [0, 1, 2]
    assert next(numbers) <= 3 + 2 * MOST_THREADS


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda n: 1 / n, range(-20, 20)))

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from localmethods.engine.threads import reporter, run_chunks, serial_blas


@given(st.integers(0, 5000), st.integers(1, 4), st.integers(1, 50), st.integers(1, 200))
def test_chunks_cover_the_range_once(size, threads, smallest, largest):
    parts = []
    run_chunks(parts.append, size, threads, smallest, largest)
    assert sorted(at for part in parts for at in range(size)[part]) == list(range(size))
    assert all(part.stop - part.start <= largest for part in parts)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_in_any_thread_stops_the_rest(error):
    started = []

    def work(part):
        started.append(part)
        if part.start == 3:
            raise error

    with pytest.raises(error):
        run_chunks(work, 10**8, 2, largest=1)
    assert len(started) < 10**7


def test_progress_reaches_the_end():
    heard = []
    token = reporter.set(lambda *news: heard.append(news))
    run_chunks(lambda part: None, 100, 2, largest=10, label="Working")
    reporter.reset(token)
    assert heard[-1] == ("Working", 100, 100)


def test_blas_gets_its_threads_back():
    before = threadpool_info()
    with serial_blas(), serial_blas():
        assert 1 in [each["num_threads"] for each in threadpool_info()]
    assert threadpool_info() == before


def test_search_and_help_import_no_more_than_they_need():
    script = """
import sys
import localmethods as lm, localmethods.cli
assert not {"numpy", "numba", "polars"} & set(sys.modules)
lm.NeighborIndex
from localmethods.engine.tree import search
assert not getattr(search, "signatures", None)
lm.NeighborIndex([1, 2]).query([1])
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_work_goes_on_after_the_main_thread_has_ended():
    script = """
import threading
from localmethods.engine.threads import run_chunks

def late():
    threading.main_thread().join()
    run_chunks(lambda part: print(end="."), 5, 2, largest=1)

threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"....."

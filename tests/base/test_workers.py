import os

import pytest

from opt_prep.base.workers import WorkerEndedError, call_in_worker


def test_a_call_runs_in_another_process_which_serves_the_next_one_too():
    assert os.getpid() != call_in_worker(os.getpid) == call_in_worker(os.getpid)


def test_an_exception_comes_back_and_a_death_is_an_error_of_its_own():
    with pytest.raises(ValueError, match="invalid literal"):
        call_in_worker(int, "owl")
    with pytest.raises(WorkerEndedError, match="status 7"):
        call_in_worker(os._exit, 7)
    assert call_in_worker(int, "7") == 7

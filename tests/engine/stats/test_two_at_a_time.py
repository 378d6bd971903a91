import threading

import pytest

from app.engine.stats.threads import heartbeat, in_parallel, two_at_a_time, with_heartbeat


def test_two_jobs_run_at_once_and_each_has_a_pool_of_its_own():
    meeting = threading.Barrier(2, timeout=60)

    def job(name):
        meeting.wait()
        threads = in_parallel(lambda _: threading.get_ident(), range(2))
        return name, threading.get_ident() in threads

    assert two_at_a_time([lambda: job("a"), lambda: job("b")]) == [("a", False), ("b", False)]


def test_the_heartbeat_stops_them():
    def stop():
        raise InterruptedError

    with with_heartbeat(stop), pytest.raises(InterruptedError):
        two_at_a_time([lambda: None, heartbeat])

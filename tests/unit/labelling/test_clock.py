import threading

from support.clock import TIMEOUT_SECONDS

from acclimate.labelling.clock import SystemClock


def test_call_periodically_repeats_on_a_thread_until_it_is_stopped():
    calling_threads = []
    calls = threading.Semaphore(0)

    def record_call():
        calling_threads.append(threading.current_thread())
        calls.release()

    stop_calls = SystemClock().call_periodically(0, record_call)
    for _ in range(2):
        assert calls.acquire(timeout=TIMEOUT_SECONDS)
    stop_calls()
    assert not calling_threads[0].is_alive()

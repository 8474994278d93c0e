import asyncio
import threading

import pytest

from maskgan_tf.errors import WorkLimitError
from maskgan_tf.inference import work
from maskgan_tf.serving import batching
from maskgan_tf.serving.batching import Batcher
from maskgan_tf.serving.schema import RefusalError


@pytest.fixture(autouse=True)
def _no_deadlines(monkeypatch):
    """So that the order of events does not depend on the machine's speed."""
    monkeypatch.setattr(batching, "_TURN_SECONDS", 60)
    monkeypatch.setattr(batching, "_PRECEDENCE_SECONDS", 60)


def outcomes(requests, max_work=1000, max_queue=10, cancel=None):
    """Sends (items, cost of each, key) all at once. Returns the answers or errors, and the batches that ran."""
    batches = []

    def shout(items):
        batches.append("".join(items))
        work.charge(400 * items.count("$"), "shout")
        if "!" in items:
            raise ArithmeticError
        return [item.upper() for item in items]

    async def send():
        batcher = Batcher(max_work, max_queue)
        calls = [batcher.map(shout, items, cost and [cost] * len(items), key) for items, cost, key in requests]
        tasks = list(map(asyncio.create_task, calls))
        await asyncio.sleep(0)
        if cancel is not None:
            tasks[cancel].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    return ["".join(each) if isinstance(each, list) else each for each in asyncio.run(send())], batches


def test_requests_with_equal_options_share_a_batch():
    answers, batches = outcomes([("ab", 1, 0), ("c", 1, 1), ("d", 1, 0), ("e", 1, None), ("f", 1, None), ("", 1, 0)])
    assert answers == ["AB", "C", "D", "E", "F", ""]
    assert batches == ["abd", "c", "e", "f"]


def test_a_long_request_takes_turns_with_a_short_one():
    assert outcomes([("abcde", 50, 0), ("z", 50, 1)]) == (["ABCDE", "Z"], ["ab", "z", "cd", "e"])


def test_short_texts_are_not_padded_to_a_long_one():
    assert outcomes([("a", 1, 0), ("b", 90, 0), ("c", 1, 0)])[1] == ["ac", "b"]


def test_a_failure_reaches_only_the_request_that_caused_it():
    (first, second, third), _ = outcomes([("a", 1, 0), ("b!", 1, 0), ("c", 1, 0)])
    assert (first, type(second), third) == ("A", ArithmeticError, "C")


def test_the_work_of_a_client_that_has_gone_is_dropped():
    answers, batches = outcomes([("a", 1, 0), ("b", 1, 1), ("c", 1, 2)], cancel=1)
    assert (answers[::2], batches) == (["A", "C"], ["a", "c"])


def test_work_that_is_not_known_in_advance_adds_up_over_a_requests_turns():
    (large, small), batches = outcomes([("$$$$", None, None), ("$$", None, None)])
    assert (type(large), small, batches) == (WorkLimitError, "$$", ["$"] * 5)


@pytest.mark.parametrize("requests", [[("a", 1, 0)] * 11, [("a", 1000, 0)] * 5])
def test_too_much_is_refused_and_the_rest_answered(requests):
    (*answered, refused), _ = outcomes(requests)
    assert answered == ["A"] * len(answered)
    assert isinstance(refused, RefusalError)
    assert refused.status == 503


def test_a_long_job_pauses_at_its_next_step_for_a_cheap_one_but_a_second_long_one_waits(monkeypatch):
    monkeypatch.setattr(batching, "_TURN_SECONDS", 0)
    events = []
    cheap_began = threading.Event()
    long_paused = threading.Event()

    def long():
        assert cheap_began.wait(60)  # As in a graph that cannot be interrupted.
        work.give_way()
        events.append("long")

    def cheap():
        (own,) = (each for each in batcher._running.copy() if each.size == 10)
        wait = own.has_ended.wait
        own.has_ended.wait = lambda seconds: (long_paused.set(), wait(seconds))
        cheap_began.set()
        assert long_paused.wait(60)
        events.append("cheap")

    async def send():
        second = batcher.call(lambda: events.append("second"), 900)
        await asyncio.gather(batcher.call(long, 900), second, batcher.call(cheap, 10))

    batcher = Batcher(1000, 10)
    asyncio.run(send())
    assert events == ["cheap", "long", "second"]


def test_a_job_gives_way_while_a_library_loads():
    has_paused = threading.Event()
    with work.limit(1) as meter:
        meter.pause = has_paused.set
        assert work.giving_way_during(lambda: has_paused.wait(60))


def test_a_long_job_ends_at_its_next_step_once_its_client_has_gone():
    steps = []
    began = threading.Event()
    gone = threading.Event()

    def long():
        for step in work.giving_way(range(3)):
            steps.append(step)
            began.set()
            assert gone.wait(60)

    async def send():
        batcher = Batcher(1000, 10)
        task = asyncio.create_task(batcher.call(long))
        await asyncio.to_thread(began.wait, 60)
        task.cancel()
        gone.set()
        await batcher.call(lambda: steps.append("next"))

    asyncio.run(send())
    assert steps == [0, "next"]


def test_a_request_that_costs_somewhat_more_than_its_price_is_finished():
    assert outcomes([("$$$$", 200, None)])[0] == ["$$$$"]

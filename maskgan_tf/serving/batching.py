"""The queue in front of the model.

Nothing waits for a batch to fill: a batch is whatever arrived while the last one ran. A long request is taken a batch
at a time, in turn with the others. A batch that outlasts its turn goes on in its own thread while the next one starts,
and pauses between its steps for cheaper ones. Every batch runs under the work limit, and is charged to its requests.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from maskgan_tf.inference import work
from maskgan_tf.serving.schema import RefusalError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_BATCH_ITEMS = 128
# Both in terms of the most work that one request may ask for.
_BATCH_SHARE = 0.1
_QUEUE_MULTIPLE = 4
_OVERRUN = 4  # A price is an estimate, so a request is stopped only at this many times its price.
_TURN_SECONDS = 0.25
_PRECEDENCE_SECONDS = 2.0  # A batch that has run so long is not a quick one, whatever its price.
_THREADS = 32


@dataclass(eq=False)
class _QueuedRequest:
    function: Callable[[Sequence[Any]], Sequence[Any]]
    key: Hashable | None
    items: Sequence[Any]
    costs: Sequence[int] | None
    price: int
    done: asyncio.Future[list[Any]]
    answers: list[Any] = field(default_factory=list)
    spent: int = 0

    def cost_of_next(self, count: int) -> int:
        """Of its next `count` items; 1 if that is not known."""
        start = len(self.answers)
        return sum((self.costs or ())[start : start + count]) or 1


_Batch = dict[_QueuedRequest, Sequence[Any]]  # The items that each request has in it.


@dataclass(eq=False)
class _RunningBatch:
    """A batch in its thread."""

    batch: _Batch
    meter: work.WorkMeter | None = None
    started: float = field(default_factory=time.monotonic)
    resumed: float = -math.inf
    has_ended: threading.Event = field(default_factory=threading.Event)

    @property
    def size(self) -> int:
        """The price of its costliest request, or what it has spent if that is more."""
        return max(self.meter.spent if self.meter else 0, *(request.price for request in self.batch))


class Batcher:
    """Only the event loop changes the queue, so nothing here needs a lock."""

    def __init__(self, max_work: int, max_queue: int) -> None:
        self.max_work = max_work
        self._max_queue = max_queue
        self._requests: list[_QueuedRequest] = []  # In the order of their next turns.
        self._running: dict[_RunningBatch, asyncio.Task[None]] = {}
        self._workers = ThreadPoolExecutor(_THREADS, "model")
        self._draining: asyncio.Task[None] | None = None

    async def map(
        self,
        function: Callable[[Sequence[Item]], Sequence[Answer]],
        items: Sequence[Item],
        costs: Sequence[int] | None = None,
        key: Hashable | None = None,
        price: int = 0,
    ) -> list[Answer]:
        """An answer for each item, from `function`, which takes any number of them.

        Args:
            costs: the work of each item, if that is known in advance. Otherwise each item is a batch of its own.
            key: calls with equal keys have the same `function`, and may share a batch. None shares with no other.
            price: the work of all the items, if that is not the sum of their `costs`.
        """
        price = price or sum(costs or ())
        self._admit(price)
        if not items:
            return []
        request = _QueuedRequest(function, key, items, costs, price, asyncio.get_running_loop().create_future())
        self._requests.append(request)
        self._wake()
        try:
            return await request.done
        finally:
            self._requests.remove(request)

    async def call(self, function: Callable[[], Answer], price: int = 0) -> Answer:
        (answer,) = await self.map(lambda _: [function()], [None], price=price)
        return answer

    def _admit(self, price: int) -> None:
        waiting_work = sum(request.price for request in self._requests)
        if len(self._requests) >= self._max_queue or waiting_work + price > _QUEUE_MULTIPLE * self.max_work:
            raise RefusalError(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})

    def _wake(self) -> None:
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        while batch := self._next_batch():
            running = _RunningBatch(batch)
            self._running[running] = asyncio.create_task(self._take_turn(running))
            await asyncio.wait([self._running[running]], timeout=_TURN_SECONDS)
            self._requests.sort(key=batch.__contains__)  # Those that have had a turn go to the back.

    async def _take_turn(self, running: _RunningBatch) -> None:
        try:
            await self._run(running.batch, running)
        finally:
            running.has_ended.set()
            del self._running[running]
            self._wake()

    def _may_start(self, request: _QueuedRequest) -> bool:
        """Each running batch of its size or more halves what may start. That bounds the memory that they take."""
        if request.done.done() or any(request in each.batch for each in self._running):
            return False
        rivals = sum(2 * each.size >= request.price for each in self._running)
        return rivals == 0 or max(request.price, 1) * 2**rivals <= self.max_work

    def _give_way(self, running: _RunningBatch) -> None:
        """Runs in the batch's thread, between its steps. After each pause it has a whole turn, so it never starves."""
        if all(request.done.cancelled() for request in running.batch):
            raise RefusalError(400, "The client has gone.")
        if time.monotonic() >= running.resumed + _TURN_SECONDS:
            for other in self._running.copy():
                seconds = other.started + _PRECEDENCE_SECONDS - time.monotonic()
                if other.size < running.size and seconds > 0:
                    other.has_ended.wait(seconds)
                    running.resumed = time.monotonic()

    def _next_batch(self) -> _Batch:
        """The first request's next items, and those of like requests as far as there is room."""
        waiting = list(filter(self._may_start, self._requests))
        if not waiting:
            return {}
        first = waiting[0]
        if first.costs is None:
            return {first: [first.items[len(first.answers)]]}
        alike = [first] if first.key is None else [request for request in waiting if request.key == first.key]
        batch: _Batch = {}
        size = 0
        highest_cost = 0
        for request in alike:
            costs = request.costs or ()
            start = len(request.answers)
            end = start
            # Texts are padded to the longest, so each costs as much as the costliest.
            while end < len(costs) and self._has_room(size, max(highest_cost, costs[end])):
                highest_cost = max(highest_cost, costs[end])
                size += 1
                end += 1
            if end > start:
                batch[request] = request.items[start:end]
        return batch

    def _has_room(self, size: int, cost: int) -> bool:
        return size == 0 or (size < _BATCH_ITEMS and (size + 1) * cost <= _BATCH_SHARE * self.max_work)

    async def _run(self, batch: _Batch, running: _RunningBatch) -> None:
        first = next(iter(batch))
        try:
            answers = iter(await asyncio.wrap_future(self._workers.submit(self._answer, batch, running)))
        except Exception as error:
            if len(batch) > 1:  # Each alone, so that only the request at fault fails.
                for request, part in batch.items():
                    await self._run({request: part}, running)
            elif not first.done.done():
                first.done.set_exception(error)
            return
        for request, part in batch.items():
            request.answers += [next(answers) for _ in part]
            if len(request.answers) == len(request.items) and not request.done.done():
                request.done.set_result(request.answers)

    def _answer(self, batch: _Batch, running: _RunningBatch) -> Sequence[Any]:
        """Runs in the batch's thread. The requests share the batch's work in proportion to their costs."""
        items = [item for part in batch.values() for item in part]
        spent_before = max(request.spent for request in batch)
        with work.limit(max(self.max_work, _OVERRUN * sum(request.price for request in batch))) as meter:
            running.meter = meter
            meter.pause = lambda: self._give_way(running)
            meter.spent = spent_before
            answers = next(iter(batch)).function(items)
        costs = {request: request.cost_of_next(len(part)) for request, part in batch.items()}
        for request, cost in costs.items():
            request.spent += (meter.spent - spent_before) * cost // sum(costs.values())
        return answers

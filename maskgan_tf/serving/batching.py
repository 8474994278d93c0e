"""The queue in front of the model, which runs one batch at a time.

Nothing waits for a batch to fill: a batch is whatever arrived while the last one ran. A long request is taken a batch
at a time, in turn with the others. Every batch runs under the work limit, and is charged to its requests.
"""

import asyncio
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


@dataclass(eq=False)
class _QueuedRequest:
    function: Callable[[Sequence[Any]], Sequence[Any]]
    key: Hashable | None
    items: Sequence[Any]
    costs: Sequence[int] | None
    done: asyncio.Future[list[Any]]
    answers: list[Any] = field(default_factory=list)
    spent: int = 0

    def cost_of_next(self, count: int) -> int:
        """Of its next `count` items; 1 if that is not known."""
        start = len(self.answers)
        return sum((self.costs or ())[start : start + count]) or 1


_Batch = dict[_QueuedRequest, Sequence[Any]]  # The items that each request has in it.


class Batcher:
    """All but the model's own calls runs on the event loop, so nothing here needs a lock."""

    def __init__(self, max_work: int, max_queue: int) -> None:
        self.max_work = max_work
        self._max_queue = max_queue
        self._requests: list[_QueuedRequest] = []  # In the order of their next turns.
        self._worker = ThreadPoolExecutor(1, "model")
        self._draining: asyncio.Task[None] | None = None

    async def map(
        self,
        function: Callable[[Sequence[Item]], Sequence[Answer]],
        items: Sequence[Item],
        costs: Sequence[int] | None = None,
        key: Hashable | None = None,
    ) -> list[Answer]:
        """An answer for each item, from `function`, which takes any number of them.

        Args:
            costs: the work of each item, if that is known in advance. Otherwise each item is a batch of its own.
            key: calls with equal keys have the same `function`, and may share a batch. None shares with no other.
        """
        self._admit(sum(costs or ()))
        if not items:
            return []
        request = _QueuedRequest(function, key, items, costs, asyncio.get_running_loop().create_future())
        self._requests.append(request)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        try:
            return await request.done
        finally:
            self._requests.remove(request)

    async def call(self, function: Callable[[], Answer]) -> Answer:
        (answer,) = await self.map(lambda _: [function()], [None])
        return answer

    def _admit(self, cost: int) -> None:
        waiting_work = sum(sum(request.costs or ()) for request in self._requests)
        if len(self._requests) >= self._max_queue or waiting_work + cost > _QUEUE_MULTIPLE * self.max_work:
            raise RefusalError(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})

    async def _drain(self) -> None:
        while batch := self._next_batch():
            await self._run(batch)
            self._requests.sort(key=batch.__contains__)  # Those that have had a turn go to the back.

    def _next_batch(self) -> _Batch:
        """The first request's next items, and those of like requests as far as there is room."""
        waiting = [request for request in self._requests if not request.done.done()]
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

    async def _run(self, batch: _Batch) -> None:
        first = next(iter(batch))
        try:
            answers = iter(await asyncio.get_running_loop().run_in_executor(self._worker, self._answer, batch))
        except Exception as error:
            if len(batch) > 1:  # Each alone, so that only the request at fault fails.
                for request, part in batch.items():
                    await self._run({request: part})
            elif not first.done.done():
                first.done.set_exception(error)
            return
        for request, part in batch.items():
            request.answers += [next(answers) for _ in part]
            if len(request.answers) == len(request.items) and not request.done.done():
                request.done.set_result(request.answers)

    def _answer(self, batch: _Batch) -> Sequence[Any]:
        """Runs in the model's thread. The requests share the batch's work in proportion to their costs."""
        items = [item for part in batch.values() for item in part]
        spent_before = max(request.spent for request in batch)
        with work.limit(self.max_work) as meter:
            meter.spent = spent_before
            answers = next(iter(batch)).function(items)
        costs = {request: request.cost_of_next(len(part)) for request, part in batch.items()}
        for request, cost in costs.items():
            request.spent += (meter.spent - spent_before) * cost // sum(costs.values())
        return answers

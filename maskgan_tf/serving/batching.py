"""The queue in front of the model, which runs one batch at a time.

Nothing waits for a batch to fill: a batch is whatever arrived while the last one ran. A long request is taken a batch
at a time, in turn with the others.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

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
    costs: Sequence[int]
    done: asyncio.Future[list[Any]]
    answers: list[Any] = field(default_factory=list)


_Batch = dict[_QueuedRequest, Sequence[Any]]  # The items that each job has in it.


class Batcher:
    """All but the model's own calls runs on the event loop, so nothing here needs a lock."""

    def __init__(self, max_work: int, max_queue: int) -> None:
        self.max_work = max_work
        self._max_queue = max_queue
        self._jobs: list[_QueuedRequest] = []  # In the order of their next turns.
        self._worker = ThreadPoolExecutor(1, "model")
        self._draining: asyncio.Task[None] | None = None

    async def map(
        self,
        function: Callable[[Sequence[Item]], Sequence[Answer]],
        items: Sequence[Item],
        costs: Sequence[int],
        key: Hashable | None = None,
    ) -> list[Answer]:
        """An answer for each item, from `function`, which takes any number of them.

        Args:
            costs: the work of each item.
            key: calls with equal keys have the same `function`, and may share a batch. None shares with no other.
        """
        self._admit(sum(costs))
        if not items:
            return []
        job = _QueuedRequest(function, key, items, costs, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        try:
            return await job.done
        finally:
            self._jobs.remove(job)

    async def call(self, function: Callable[[], Answer], cost: int) -> Answer:
        (answer,) = await self.map(lambda _: [function()], [None], [cost])
        return answer

    def _admit(self, work: int) -> None:
        if work > self.max_work:
            raise RefusalError(
                413,
                f"That is too much work for one request: {work:,}, where the limit is {self.max_work:,}. "
                "Ask for fewer or shorter texts, blanks or results.",
            )
        waiting_work = sum(sum(job.costs) for job in self._jobs)
        if len(self._jobs) >= self._max_queue or waiting_work + work > _QUEUE_MULTIPLE * self.max_work:
            raise RefusalError(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})

    async def _drain(self) -> None:
        while batch := self._next_batch():
            await self._run(batch)
            self._jobs.sort(key=batch.__contains__)  # Those that have had a turn go to the back.

    def _next_batch(self) -> _Batch:
        """The first job's next items, and those of like jobs as far as there is room."""
        waiting = [job for job in self._jobs if not job.done.done()]
        if not waiting:
            return {}
        key = waiting[0].key
        alike = waiting[:1] if key is None else [job for job in waiting if job.key == key]
        batch: _Batch = {}
        size = 0
        dearest = 0
        for job in alike:
            start = len(job.answers)
            end = start
            # Texts are padded to the longest, so each costs as much as the dearest.
            while end < len(job.items) and self._has_room(size, max(dearest, job.costs[end])):
                dearest = max(dearest, job.costs[end])
                size += 1
                end += 1
            if end > start:
                batch[job] = job.items[start:end]
        return batch

    def _has_room(self, size: int, cost: int) -> bool:
        return size == 0 or (size < _BATCH_ITEMS and (size + 1) * cost <= _BATCH_SHARE * self.max_work)

    async def _run(self, batch: _Batch) -> None:
        first = next(iter(batch))
        items = [item for part in batch.values() for item in part]
        try:
            answers = iter(await asyncio.get_running_loop().run_in_executor(self._worker, first.function, items))
        except Exception as error:
            if len(batch) > 1:  # Each alone, so that only the request at fault fails.
                for job, part in batch.items():
                    await self._run({job: part})
            elif not first.done.done():
                first.done.set_exception(error)
            return
        for job, part in batch.items():
            job.answers += [next(answers) for _ in part]
            if len(job.answers) == len(job.items) and not job.done.done():
                job.done.set_result(job.answers)

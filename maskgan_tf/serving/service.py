"""`Service`: a model behind its queue. The routes of all three protocols go through it."""

import asyncio
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from maskgan_tf.errors import UserError, WorkLimitError
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.results import Result
from maskgan_tf.serving import model_card, schema
from maskgan_tf.serving.batching import Batcher
from maskgan_tf.serving.settings import ServerSettings

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

# The default limit on work falls as the model grows, so that a request takes seconds and not minutes.
_WORK_TIMES_WEIGHTS = 3e12
_LEAST_WORK_LIMIT = 30_000
_MOST_WORK_LIMIT = 1_000_000


class Service:
    def __init__(self, infiller: "Infiller", settings: ServerSettings, seed: int = 0) -> None:
        """Fills one blank, since the first call of a model is the slowest. `seed` chooses the card's example."""
        self.infiller = infiller
        self.cost = infiller.runtime.cost
        work_limit = settings.max_work or _default_work_limit(model_card.count_weights(infiller.model))
        self.batcher = Batcher(work_limit, settings.max_queue)
        self._describe = functools.partial(model_card.describe, infiller, work_limit, seed)
        self._card: schema.ModelCard | None = None
        infiller.results(["___"])

    async def card(self) -> schema.ModelCard:
        """Made when it is first asked for, since the model writes its example."""
        if self._card is None:
            self._card = await self.batcher.call(self._describe)
        return self._card

    async def price(self, charge: Callable[..., object], *arguments: Any) -> int:
        """What a function such as those of `cost` charges. Too much is refused here, before it waits in the queue."""
        with self.infiller.work_limit(self.batcher.max_work) as meter:
            await asyncio.to_thread(charge, *arguments)
        return meter.spent

    async def fill(self, texts: Sequence[str], **options: Any) -> list[Result]:
        """Batched with every waiting request that has the same options."""
        costs: list[int] = []
        price = await self.price(lambda: costs.extend(self.infiller.fill_work(texts, **options)))
        function = functools.partial(self.infiller.results, **options)
        return await self.batcher.map(function, texts, costs, Decoding(**options), price)

    async def each(
        self, texts: Sequence[str], name: str, function: Callable[[str], Sequence[object]], price: int
    ) -> list[dict[str, object]]:
        """For each text, what `function` gives under `name`, or else an `error`."""

        def result(text: str) -> dict[str, object]:
            try:
                return {"input": text, name: function(text)}
            except WorkLimitError:
                raise
            except UserError as error:
                return {"input": text, name: [], "error": str(error)}

        return await self.batcher.map(lambda some: list(map(result, some)), texts, price=price)

    async def notices(self, **options: Any) -> dict[str, list[str]]:
        """The `notices` of a reply about these options for sampling; empty if there are none."""
        if not (options.get("allow") or options.get("ban")):
            return {}
        notices = await self.batcher.call(functools.partial(self.infiller.notices, **options))
        return {"notices": list(notices)} if notices else {}


def _default_work_limit(weights: int) -> int:
    limit = round(int(_WORK_TIMES_WEIGHTS / weights), -4)
    return min(max(limit, _LEAST_WORK_LIMIT), _MOST_WORK_LIMIT)

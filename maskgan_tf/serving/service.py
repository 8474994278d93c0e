"""`Service`: a warm model behind its queue. The routes of all three protocols go through it."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal

from maskgan_tf.errors import UserError, WorkLimitError
from maskgan_tf.evaluation import summary_text
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.results import Result
from maskgan_tf.serving import schema
from maskgan_tf.serving.batching import Batcher
from maskgan_tf.serving.settings import MAX_BODY_BYTES, MAX_TEXTS, ServerSettings

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

# The default limit on work falls as the model grows, so that a request takes seconds and not minutes.
_WORK_TIMES_WEIGHTS = 3e12
_LEAST_WORK_LIMIT = 30_000
_MOST_WORK_LIMIT = 1_000_000

_EXAMPLE_DRAWS = 16
_EXAMPLE_TEMPERATURE = 0.7
_EXAMPLE_CHARACTERS = 70
_EXAMPLE_WORDS = 24
_SENTENCE = re.compile(r".+?(?:[.!?؟।](?=\s|$)|[。！？])|.+", re.DOTALL)
_EVERYDAY = "She walked into the kitchen and made herself a cup of coffee."


class Service:
    def __init__(self, infiller: "Infiller", settings: ServerSettings, seed: int = 0) -> None:
        """Makes each kind of call once, so that no client waits for a graph to be traced."""
        self.infiller = infiller
        self._weights = sum(array.size for array in infiller.model.generator_weights().values())
        self.batcher = Batcher(settings.max_work or _default_work_limit(self._weights), settings.max_queue)
        infiller.warm_up()
        example = _example(infiller, seed)
        infiller.augment([example])
        if infiller.model.has_discriminator:
            infiller.results(["<m>"], rerank=1)
        self.card = self._card(example)

    async def fill(self, texts: Sequence[str], **options: Any) -> list[Result]:
        """Batched with every waiting request that has the same options."""
        decoding = Decoding(**options)
        with self.infiller.work_limit(self.batcher.max_work):  # Too much is refused before it waits in the queue.
            costs = self.infiller.fill_work(texts, **options)
        return await self.batcher.map(functools.partial(self.infiller.results, **options), texts, costs, decoding)

    async def each(
        self, texts: Sequence[str], name: str, function: Callable[[str], Sequence[object]]
    ) -> list[dict[str, object]]:
        """For each text, what `function` gives under `name`, or else an `error`."""

        def result(text: str) -> dict[str, object]:
            try:
                return {"input": text, name: function(text)}
            except WorkLimitError:
                raise
            except UserError as error:
                return {"input": text, name: [], "error": str(error)}

        return await self.batcher.map(lambda some: list(map(result, some)), texts)

    async def notices(self, **options: Any) -> dict[str, list[str]]:
        """The `notices` of a reply about these options for sampling; empty if there are none."""
        if not (options.get("allow") or options.get("ban")):
            return {}
        notices = await self.batcher.call(functools.partial(self.infiller.notices, **options))
        return {"notices": list(notices)} if notices else {}

    def _card(self, example: str) -> schema.ModelCard:
        model = self.infiller.model
        vocabulary = model.vocabulary
        small_unit: Literal["letters", "tokens"] = "letters" if vocabulary.tokenizer == "char" else "tokens"
        # A model file may come from anyone, and its card may hold anything.
        data, quality = (_as_dict(model.card.get(part)) for part in ("data", "quality"))
        return schema.ModelCard(
            name=PurePath(model.name).name.encode(errors="replace").decode(),  # hf://FOLDER would show a local path.
            stage=model.stage,
            unit=small_unit if self.infiller.tokenizer.unit == "other" else "words",
            tokenizer=vocabulary.tokenizer,
            vocabulary_size=vocabulary.output_size,
            weights=self._weights,
            window=self.infiller.length,
            reads_ahead=not model.causal_only,
            has_discriminator=model.has_discriminator,
            labels=self.infiller.labels,
            data=data,
            quality=quality,
            quality_in_words=summary_text.lines(quality | {"next_step": None}),  # That advice is for whoever trains it.
            example=example,
            limits=schema.Limits(body_bytes=MAX_BODY_BYTES, texts=MAX_TEXTS, work=self.batcher.max_work),
        )


def _default_work_limit(weights: int) -> int:
    limit = round(int(_WORK_TIMES_WEIGHTS / weights), -4)
    return min(max(limit, _LEAST_WORK_LIMIT), _MOST_WORK_LIMIT)


def _example(infiller: "Infiller", seed: int) -> str:
    """The playground's first text. A model file holds no text, so the model writes a sentence of about one line."""
    model = infiller.model
    knows_english = set(re.findall(r"\b[a-z]+", _EVERYDAY)) <= model.vocabulary.word_ids().keys()
    if model.stage == "pretrained" and knows_english:  # It has never learnt to write from nothing.
        return _EVERYDAY
    length = min(infiller.length, _EXAMPLE_CHARACTERS if infiller.tokenizer.unit == "other" else _EXAMPLE_WORDS)
    texts = infiller.sample(_EXAMPLE_DRAWS, length, temperature=_EXAMPLE_TEMPERATURE, seed=seed)
    sentences = [sentence.strip() for text in texts for sentence in _SENTENCE.findall(text)[:1]]
    return min(sentences, key=lambda sentence: abs(len(sentence) - _EXAMPLE_CHARACTERS), default="")


def _as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}

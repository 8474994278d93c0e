"""`Service`: a warm model behind its queue. The routes of all three protocols go through it."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal

from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import plain
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.results import Result
from maskgan_tf.serving import schema, work
from maskgan_tf.serving.batching import Batcher
from maskgan_tf.serving.settings import MAX_BODY_BYTES, MAX_TEXTS, ServerSettings

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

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
        self.batcher = Batcher(settings.max_work or work.default_limit(infiller.model), settings.max_queue)
        self.work = work.Work(infiller.length, has_words=infiller.tokenizer.unit != "other")
        infiller.warm_up()
        example = _example(infiller, seed)
        infiller.augment([example])
        if infiller.model.has_discriminator:
            infiller.results(["<m>"], rerank=1)
        self.card = self._card(example)

    async def fill(self, texts: Sequence[str], **options: Any) -> list[Result]:
        """Batched with every waiting request that has the same options."""
        decoding = Decoding(**options)
        costs = [self.work.fill(text, decoding) for text in texts]
        return await self.batcher.map(functools.partial(self.infiller.results, **options), texts, costs, decoding)

    async def each(
        self, texts: Sequence[str], name: str, function: Callable[[str], Sequence[object]], cost: Callable[[str], int]
    ) -> list[dict[str, object]]:
        """For each text, what `function` gives under `name`, or else an `error`."""

        def result(text: str) -> dict[str, object]:
            try:
                return {"input": text, name: function(text)}
            except UserError as error:
                return {"input": text, name: [], "error": str(error)}

        return await self.batcher.map(lambda some: list(map(result, some)), texts, list(map(cost, texts)))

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
            weights=work.count_weights(model),
            window=self.infiller.length,
            reads_ahead=not model.causal_only,
            has_discriminator=model.has_discriminator,
            labels=self.infiller.labels,
            data=data,
            quality=quality,
            quality_in_words=plain.lines(quality | {"next_step": None}),  # That advice is for whoever trains it.
            example=example,
            limits=schema.Limits(body_bytes=MAX_BODY_BYTES, texts=MAX_TEXTS, work=self.batcher.max_work),
        )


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

"""Hugging Face's fill-mask protocol, as `huggingface_hub.InferenceClient` speaks it."""

import itertools
import re
from collections.abc import Callable, Sequence

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from maskgan_tf.inference.options import MAX_FILLS
from maskgan_tf.inference.results import Result
from maskgan_tf.serving.schema import Name, Names, RefusalError, Text, Texts, reply
from maskgan_tf.serving.service import Service
from maskgan_tf.text.markers import DEFAULT_MARKER
from maskgan_tf.text.vocabulary import Vocabulary

_TOP_K = 5


class FillMaskParameters(BaseModel):
    model_config = ConfigDict(strict=True)

    top_k: int | None = Field(default=None, ge=1, le=MAX_FILLS, description=f"How many fills to give (auto: {_TOP_K}).")
    targets: Names | Name | None = Field(default=None, description="The words to score, in place of the best ones.")


class FillMaskRequest(BaseModel):
    """Other keys, such as `options`, are ignored."""

    model_config = ConfigDict(strict=True)

    inputs: Text | Texts = Field(examples=["The acting was [MASK]."])
    parameters: FillMaskParameters | None = None


class Prediction(BaseModel):
    score: float = Field(description="A probability.")
    token: int = Field(description="The fill's id, or that of the unknown word if the fill is not one token.")
    token_str: str
    sequence: str


Predictions = list[Prediction] | list[list[Prediction]]


def add_routes(router: APIRouter, service: Service) -> None:
    token_id = _token_ids(service.infiller.model.vocabulary)

    @router.post("/", response_model=Predictions | list[Predictions])
    async def fill_mask(request: FillMaskRequest) -> Response:
        """Hugging Face's fill-mask. Several masks give a list for each, and so do several texts."""
        parameters = request.parameters or FillMaskParameters()
        top_k = parameters.top_k or _TOP_K
        try:
            results = await _results(service, _as_list(request.inputs), top_k, _as_list(parameters.targets))
        except RefusalError as refusal:
            if refusal.status == 503:  # Hugging Face's JavaScript client retries that at once, and without end.
                refusal.status = 429
            raise
        answers = [_predictions(result, top_k, token_id) for result in results]
        return reply(answers[0] if len(answers) == 1 else answers)


async def _results(service: Service, texts: list[str], top_k: int, targets: list[str]) -> list[Result]:
    """No target is dropped: with one mask each is scored, and with several each must be a token to search among."""
    targets = list(dict.fromkeys(target.strip() or target for target in targets))
    if targets and all(len(re.findall(DEFAULT_MARKER, text)) == 1 for text in texts):

        def scored(some: Sequence[str]) -> list[Result]:
            return [Result(text, service.infiller.score(text, targets)) for text in some]

        return await service.batcher.map(scored, texts)
    if targets and (unusable := await service.batcher.call(lambda: _not_one_token(service, targets))):
        names = ", ".join(map(repr, unusable))
        raise RefusalError(400, f"With several masks, each of `targets` must be one token, and these are not: {names}.")
    return await service.fill(texts, num_fills=top_k, allow=targets)


def _not_one_token(service: Service, words: list[str]) -> list[str]:
    """The first few are enough to name."""
    if not service.infiller.notices(ban=words):
        return []
    return list(itertools.islice((word for word in words if service.infiller.notices(ban=[word])), 20))


def _as_list(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _predictions(result: Result, top_k: int, token_id: Callable[[str], int]) -> Predictions:
    """Each `sequence` has one mask filled, and the others as they were."""
    if result.error:
        raise RefusalError(400, result.error)
    best = result.fills[0]
    if not best.blanks:
        raise RefusalError(400, "The text has no mask. Write [MASK] or <mask> for the word to fill in.")

    def prediction(blank: str, probability: float, sequence: str) -> Prediction:
        word = blank.strip() or blank
        return Prediction(score=probability, token=token_id(word), token_str=word, sequence=sequence)

    if len(best.blanks) == 1:
        fills = sorted(result.fills, key=lambda fill: -(fill.probability or 0.0))[:top_k]
        return [prediction(fill.blanks[0], fill.probability or 0.0, fill.text) for fill in fills]
    text = result.input
    return [
        [
            prediction(each.text, each.probability, text[: mask.start()] + each.text + text[mask.end() :])
            for each in ranked[:top_k]
        ]
        for mask, ranked in zip(re.finditer(DEFAULT_MARKER, text), best.alternatives, strict=False)
    ]


def _token_ids(vocabulary: Vocabulary) -> Callable[[str], int]:
    """For a pretrained model, a word's id is the published one of its first piece."""
    ids = vocabulary.word_ids()

    def token_id(word: str) -> int:
        return vocabulary.public_id(ids.get(word, ids.get(word.lower(), vocabulary.unknown)))

    return token_id

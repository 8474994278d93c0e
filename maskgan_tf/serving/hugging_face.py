"""Hugging Face's fill-mask protocol, as `huggingface_hub.InferenceClient` speaks it."""

import re
from collections.abc import Callable

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from maskgan_tf.inference.options import MAX_FILLS, Decoding
from maskgan_tf.inference.results import MOST_ALTERNATIVES, Alternative, Fill, Result
from maskgan_tf.inference.work import SearchCost
from maskgan_tf.serving.schema import Name, Names, RefusalError, Text, Texts, reply
from maskgan_tf.serving.service import Service
from maskgan_tf.text.markers import DEFAULT_MARKER
from maskgan_tf.text.vocabulary import Vocabulary

_TOP_K = 5
_THEIR_MASK = re.compile(r"(?i)\[mask\]|<mask>")  # Here it is one token, which may be a mark or touch letters.

_Ranked = list[list[Alternative]]  # For each mask of a text, its fills, best first.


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
        texts = _as_list(request.inputs)
        try:
            ranked = await _ranked(service, texts, top_k, _as_list(parameters.targets))
        except RefusalError as refusal:
            if refusal.status == 503:  # Hugging Face's JavaScript client retries that at once, and without end.
                refusal.status = 429
            raise
        answers = [_predictions(text, each, top_k, token_id) for text, each in zip(texts, ranked, strict=True)]
        return reply(answers[0] if len(answers) == 1 else answers)


async def _ranked(service: Service, texts: list[str], top_k: int, targets: list[str]) -> list[_Ranked]:
    if not all(re.search(DEFAULT_MARKER, text) for text in texts):
        raise RefusalError(400, "The text has no mask. Write [MASK] or <mask> for the token to fill in.")
    texts = [_THEIR_MASK.sub("<m>", text) for text in texts]
    targets = list(dict.fromkeys(target.strip() or target for target in targets))
    price = await service.price(_charge, service.cost, texts, top_k, targets)
    if targets:
        return await service.batcher.map(
            lambda some: [_scored(service, text, targets) for text in some], texts, price=price
        )
    return [_best(result) for result in await service.fill(texts, num_fills=top_k)]


def _charge(cost: SearchCost, texts: list[str], top_k: int, targets: list[str]) -> None:
    """For what this route adds to filling: the reply repeats the text for each mask, and so does scoring."""
    for text in texts:
        masks = re.findall(DEFAULT_MARKER, text)
        cost.charge_copies(text, len(masks) * (min(top_k, MOST_ALTERNATIVES) if len(masks) > 1 else top_k))
        if targets and len(masks) > 1:
            cost.charge_fills([text], Decoding())
        plain = re.sub(DEFAULT_MARKER, "", text)
        for mask in masks if targets else ():
            cost.charge_scores(plain + mask, targets)


def _best(result: Result) -> _Ranked:
    if result.error:
        raise RefusalError(400, result.error)
    best = result.fills[0]
    return [_as_alternatives(result.fills)] if len(best.blanks) == 1 else best.alternatives


def _scored(service: Service, text: str, targets: list[str]) -> _Ranked:
    """Every target in every mask, while the text's other masks hold their best fills."""
    masks = re.findall(DEFAULT_MARKER, text)
    texts = [text]
    if len(masks) > 1:
        best = service.infiller.fill(text)[0]
        spans = zip(masks, best.spans, strict=True)
        texts = [best.text[:start] + mask + best.text[end:] for mask, (start, end) in spans]
    return [_as_alternatives(service.infiller.score(each, targets)) for each in texts]


def _as_alternatives(fills: list[Fill]) -> list[Alternative]:
    """From the fills of a text with one blank."""
    alternatives = [Alternative(fill.blanks[0], fill.probability or 0.0) for fill in fills]
    return sorted(alternatives, key=lambda each: -each.probability)


def _as_list(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _predictions(text: str, ranked: _Ranked, top_k: int, token_id: Callable[[str], int]) -> Predictions:
    """Each `sequence` has one mask filled, and the others as they were."""

    def prediction(mask: re.Match[str], fill: Alternative) -> Prediction:
        word = fill.text.strip() or fill.text
        sequence = text[: mask.start()] + fill.text + text[mask.end() :]
        return Prediction(score=fill.probability, token=token_id(word), token_str=word, sequence=sequence)

    masks = zip(re.finditer(DEFAULT_MARKER, text), ranked, strict=False)
    by_mask = [[prediction(mask, fill) for fill in fills[:top_k]] for mask, fills in masks]
    return by_mask[0] if len(by_mask) == 1 else by_mask


def _token_ids(vocabulary: Vocabulary) -> Callable[[str], int]:
    """For a pretrained model, a word's id is the published one of its first piece."""
    ids = vocabulary.word_ids()

    def token_id(word: str) -> int:
        return vocabulary.public_id(ids.get(word, ids.get(word.lower(), vocabulary.unknown)))

    return token_id

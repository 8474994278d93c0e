"""TensorFlow Serving's REST protocol, as if it served this model's export as version 1 of `maskgan`.

It has the two signatures that suit Serving: `serving_default` and `ranked_fills`.
"""

import base64
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from maskgan_tf.inference.options import MAX_FILLS
from maskgan_tf.inference.results import Result
from maskgan_tf.serving.schema import RefusalError, RequestBody, Text, reply
from maskgan_tf.serving.service import Service
from maskgan_tf.serving.settings import MAX_TEXTS

_PATHS = ("/v1/models/maskgan", "/v1/models/maskgan/versions/1")
_MOST_CELLS = 1_000_000
_NO_SCORE = float(np.finfo(np.float32).min)


class Base64(RequestBody):
    b64: Text


String = Text | Base64
Count = Annotated[int, Field(ge=1, le=MAX_FILLS)]
Column = Annotated[list[String], Field(max_length=MAX_TEXTS)]


class Instance(RequestBody):
    text: String
    num_fills: Count = 1


class Columns(RequestBody):
    text: Column
    num_fills: list[Count] | None = None


class PredictRequest(RequestBody):
    """Either `instances` or `inputs`. Only `ranked_fills` reads `num_fills`. Other keys are ignored."""

    model_config = ConfigDict(extra="ignore")

    signature_name: Literal["", "serving_default", "ranked_fills"] = ""
    instances: Annotated[list[String | Instance], Field(max_length=MAX_TEXTS)] | None = Field(
        None, examples=[["The acting was ___."]]
    )
    inputs: Column | Columns | None = None


class RankedFills(BaseModel):
    """Of one text. The lists are padded to the longest in the request, as a tensor's rows are."""

    text: list[str]
    blanks: list[list[str]]
    score: list[float]
    probability: list[float | None]
    count: int
    error: str


class RowReply(BaseModel):
    predictions: list[str] | list[RankedFills]


class ColumnReply(BaseModel):
    outputs: list[str] | dict[str, list[Any]]


class Status(BaseModel):
    error_code: Literal["OK"] = "OK"
    error_message: str = ""


class VersionStatus(BaseModel):
    version: str = "1"
    state: Literal["AVAILABLE"] = "AVAILABLE"
    status: Status = Status()


class StatusReply(BaseModel):
    model_version_status: list[VersionStatus]


def add_routes(router: APIRouter, service: Service) -> None:
    async def predict(request: PredictRequest) -> Response:
        """TensorFlow Serving's predict: the best fill of each text, or its ranked fills."""
        rows = _rows(request)
        texts = [_decoded(row.text) for row in rows]
        as_rows = request.instances is not None
        if request.signature_name != "ranked_fills":
            best = [_best(result) for result in await service.fill(texts)]
            return reply({"predictions" if as_rows else "outputs": best})
        counts = [row.num_fills for row in rows]
        ranked = _ranked(await service.fill(texts, num_fills=max(counts, default=1)), counts)
        if as_rows:
            return reply({"predictions": ranked})
        return reply({"outputs": {name: [getattr(row, name) for row in ranked] for name in RankedFills.model_fields}})

    async def model_status() -> Response:
        """TensorFlow Serving's model status."""
        return reply(StatusReply(model_version_status=[VersionStatus()]))

    for path in _PATHS:
        router.post(f"{path}:predict", response_model=RowReply | ColumnReply)(predict)
        router.get(path, response_model=StatusReply)(model_status)


def _rows(request: PredictRequest) -> list[Instance]:
    if (request.instances is None) == (request.inputs is None):
        raise RefusalError(400, "Give the texts as either `instances` or `inputs`, and not both.")
    given = request.instances or request.inputs or []
    if not isinstance(given, Columns):
        return [each if isinstance(each, Instance) else Instance(text=each) for each in given]
    counts = given.num_fills or [1] * len(given.text)
    if len(counts) != len(given.text):
        raise RefusalError(400, "`num_fills` needs a number for each text.")
    return [Instance(text=text, num_fills=count) for text, count in zip(given.text, counts, strict=True)]


def _decoded(string: String) -> str:
    if isinstance(string, str):
        return string
    try:
        return base64.b64decode(string.b64, validate=True).decode("utf-8")
    except ValueError:
        raise RefusalError(400, "`b64` must hold UTF-8 text in Base64.") from None


def _best(result: Result) -> str:
    if result.error:
        raise RefusalError(400, result.error)
    return result.fills[0].text


def _ranked(results: list[Result], counts: list[int]) -> list[RankedFills]:
    most_fills = max(counts, default=0)
    most_blanks = max((len(result.fills[0].blanks) for result in results if result.fills), default=0)
    if len(results) * most_fills * most_blanks > _MOST_CELLS:
        raise RefusalError(413, "Padded to one shape, that reply would be too large. /v1/fill pads nothing.")
    ranked = []
    for result, count in zip(results, counts, strict=True):
        fills = result.fills[:count]
        blanks = _padded([fill.blanks for fill in fills], most_fills, [])
        row = RankedFills(
            text=_padded([fill.text for fill in fills], most_fills, ""),
            blanks=[_padded(each, most_blanks, "") for each in blanks],
            score=_padded([fill.score for fill in fills], most_fills, _NO_SCORE),
            probability=_padded([fill.probability for fill in fills], most_fills, 0.0),
            count=len(fills),
            error=result.error or "",
        )
        ranked.append(row)
    return ranked


def _padded(values: list[Any], length: int, padding: object) -> list[Any]:
    return values + [padding] * (length - len(values))

"""The requests and replies of the server's own API. They check what comes in, and make the OpenAPI description.

Replies are strict JSON. A failure is `{"error": sentence}`, as with Hugging Face and TensorFlow Serving.
"""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, create_model
from starlette.responses import Response

from maskgan_tf import settings
from maskgan_tf.inference.options import CHANGED_SHARE, MAX_SAMPLE_LENGTH, Correcting, Decoding, Sampling, Writing
from maskgan_tf.inference.results import Correction, Fill, Word
from maskgan_tf.serving.settings import MAX_TEXTS

# With any limit on its length, pydantic also refuses a string that is not Unicode, such as half an emoji.
Text = Annotated[str, Field(min_length=0)]
Name = Annotated[str, Field(max_length=1_000)]
Names = Annotated[list[Name], Field(max_length=10_000)]
Texts = Annotated[list[Text], Field(max_length=MAX_TEXTS)]
Label = Annotated[Name | None, Field(description="The class of the text, if the model was trained with labels.")]
Notices = Annotated[list[str], Field(description="Sentences about what was ignored or may surprise you.")]
Phrases = Annotated[list[Name], Field(max_length=100, description="Words or phrases that never change.")]
Problem = Annotated[str, Field(description="Why this text has no answer. Absent if it has one.")]


class RefusalError(Exception):
    """A request that will not be answered, with its HTTP status and a sentence for the client."""

    def __init__(self, status: int, sentence: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(sentence)
        self.status = status
        self.headers = headers

    def response(self) -> Response:
        return Response(json.dumps({"error": str(self)}), self.status, self.headers, "application/json")


def reply(content: object) -> Response:
    """JSON has no infinity, so a number that is not finite becomes null."""
    return Response(pydantic_core.to_json(content, inf_nan_mode="null"), media_type="application/json")


class RequestBody(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    def given(self, group: type[settings.Settings]) -> dict[str, Any]:
        """The options of `group` that the client sent."""
        return {name: getattr(self, name) for name in self.model_fields_set & group.__dataclass_fields__.keys()}


def _request_with(group: type[settings.Settings]) -> type[RequestBody]:
    """A request with a field for each setting, so that the API has whatever options `Infiller` has."""
    fields: dict[str, Any] = {}
    for field in dataclasses.fields(group):
        about = field.metadata
        kind: Any = settings.value_type(field)
        kind = Literal[about["choices"]] if about["choices"] else {str: Name, tuple: Names}.get(kind, kind)
        limits = {rule: about[end] for rule, end in (("ge", "low"), ("le", "high")) if math.isfinite(about[end])}
        kind = Annotated[kind, Field(**limits)]
        description = about["help"].replace(", separated by commas", "")
        fields[field.name] = (
            kind | None if field.default is None else kind,
            Field(field.default, description=description),
        )
    return create_model(f"{group.__name__}Options", __base__=RequestBody, **fields)


if TYPE_CHECKING:
    _DecodingOptions = RequestBody
    _SamplingOptions = RequestBody
    _WritingOptions = RequestBody
    _CorrectingOptions = RequestBody
else:
    _DecodingOptions = _request_with(Decoding)
    _SamplingOptions = _request_with(Sampling)
    _WritingOptions = _request_with(Writing)
    _CorrectingOptions = _request_with(Correcting)


class FillRequest(_DecodingOptions):
    texts: Texts = Field(examples=[["The acting was ___ and the plot <m:1-3>."]])


class ScoreRequest(RequestBody):
    text: Text = Field(examples=["The acting was ___."])
    fills: list[Text | list[Text]] = Field(
        max_length=MAX_TEXTS,
        description="Each is a string for every blank, or one string if there is one blank.",
        examples=[["good", "bad"]],
    )
    label: Label = None
    blank: Name | None = Field(None, description="A marker to use in place of the usual ones.")


class SampleRequest(_WritingOptions):
    count: int = Field(1, ge=0, le=MAX_TEXTS, description="How many texts to write.")
    length: Annotated[int, Field(ge=1, le=MAX_SAMPLE_LENGTH)] | None = Field(
        None, description="The most tokens to add (auto: the model's window)."
    )
    prompt: Text = Field("", description="How each text begins.")


class AugmentRequest(_SamplingOptions):
    texts: Texts = Field(examples=[["The acting was good."]])
    variants: int = Field(1, ge=1, le=MAX_TEXTS, description="The most variants of each text.")
    share: float = Field(CHANGED_SHARE, gt=0, le=1, description="The most words that a variant changes, as a share.")
    keep: Phrases = []


class CorrectRequest(_CorrectingOptions):
    texts: Texts = Field(description="They are read as one document.", examples=[["The actinq was good."]])
    keep: Phrases = []


class TextsRequest(RequestBody):
    texts: Texts = Field(examples=[["The acting was good."]])
    label: Label = None


class DocumentRequest(RequestBody):
    name: Name = Field(description="The file's name, whose suffix gives its format.", examples=["page.html"])
    content: Text = Field(description="The file's bytes, in Base64.", examples=["PHA+SGk8L3A+"])


class TextRun(RequestBody):
    text: Text
    blank: Name | None = Field(None, description="The blank that it fills, if any.")
    probability: float | None = Field(None, ge=0, le=1, description="Of the fill, if the model supplied it.")


class EditedDocumentRequest(DocumentRequest):
    runs: list[TextRun] = Field(max_length=100_000, description="The edited text, in order.")
    offsets: list[int] = Field([], max_length=100_000, description="Code points of that text, to get their `places`.")


class DocumentText(BaseModel):
    text: str


class WrittenDocument(BaseModel):
    content: str = Field(description="The file's bytes, in Base64.")
    checksum: str = Field(description="As a list of changes has it.")
    places: list[tuple[int, int, str]] = Field(description="For each offset: its line, its column and its word's id.")


class Failure(BaseModel):
    error: str = Field(description="A sentence that names the cause.")


class Health(BaseModel):
    status: Literal["ok"]


class Limits(BaseModel):
    body_bytes: int
    texts: int
    work: int = Field(description="About how many tokens the model may read for one request.")


class ModelCard(BaseModel):
    name: str
    fingerprint: str = Field(description="A checksum of the weights, which tells two models of one name apart.")
    description: str | None = Field(description="What its maker says of it, from `--description`.")
    pretrained: str | None = Field(description="The published model that it started from.")
    stage: str = Field(description="The stage of training that the model comes from.")
    unit: Literal["words", "letters", "tokens"] = Field(description="What the model's blanks count.")
    tokenizer: str
    vocabulary_size: int
    weights: int
    window: int = Field(description="How many tokens the model was trained to read at a time.")
    reads_ahead: bool = Field(description="Whether it reads the text after a blank.")
    has_discriminator: bool
    can_correct: bool = Field(description="Whether `/v1/correct` works with it.")
    writes_sentences: bool = Field(description="Whether it can fill `<m:sentence>`.")
    temperature: float = Field(description="The one at which it writes, unless a request gives another.")
    labels: list[str]
    data: dict[str, Any] = Field(description="The kind and size of the training text, as far as they are known.")
    quality: dict[str, Any] = Field(description="Figures from held-out text, if the model has been measured.")
    quality_in_words: list[str]
    example: str = Field(description="A text that suits the model.")
    limits: Limits


class FillResult(BaseModel):
    input: str
    fills: list[Fill]
    unknown: list[str] = Field(description="The words of the text that the model does not know.")
    notices: Notices = []
    error: Problem = ""


class FillReply(BaseModel):
    results: list[FillResult]


class SampleReply(BaseModel):
    texts: list[str]
    notices: Notices = []


class AugmentResult(BaseModel):
    input: str
    variants: list[str]
    error: Problem = ""


class AugmentReply(BaseModel):
    results: list[AugmentResult]
    notices: Notices = []


class CorrectReply(BaseModel):
    results: list[Correction]


class SurpriseResult(BaseModel):
    input: str
    words: list[Word]
    error: Problem = ""


class SurpriseReply(BaseModel):
    results: list[SurpriseResult]


class JudgedToken(BaseModel):
    token: str
    probability: float


class LooksRealResult(BaseModel):
    input: str
    tokens: list[JudgedToken]
    error: Problem = ""


class LooksRealReply(BaseModel):
    results: list[LooksRealResult]

"""Replies in strict JSON. A failure is `{"error": sentence}`, as with Hugging Face and TensorFlow Serving."""

import json
from collections.abc import Mapping

import pydantic_core
from starlette.responses import Response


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

"""The ASGI app: the routes and the playground, behind the guards."""

import re
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from maskgan_tf.errors import UserError, WorkLimitError, with_keywords
from maskgan_tf.serving import api, documents, hugging_face, schema, tensorflow_serving
from maskgan_tf.serving.guards import Guards
from maskgan_tf.serving.schema import RefusalError, reply
from maskgan_tf.serving.service import Service
from maskgan_tf.serving.settings import ServerSettings

_PLAYGROUND = Path(__file__).parent / "playground"
_FAILURES = {
    400: "The model cannot do what was asked.",
    401: "The token is missing or wrong.",
    403: "The request comes from another site, or names another host.",
    413: "The body, or the work that it asks for, is past the limit.",
    422: "The body does not fit this description.",
    429: "The queue is full, on Hugging Face's route.",
    503: "The queue is full.",
}


def create_app(service: Service, settings: ServerSettings) -> ASGIApp:
    app = FastAPI(
        title="MaskGAN",
        summary="Fills the blanks in a text.",
        version="1",
        docs_url=None,  # Those pages load scripts from other sites.
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        responses={status: {"model": schema.Failure, "description": text} for status, text in _FAILURES.items()},
    )
    for protocol in (api, documents, hugging_face, tensorflow_serving):
        protocol.add_routes(app.router, service)
    _add_public_routes(app.router)
    for kind in (RefusalError, UserError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _failure)
    if settings.token:
        _describe_token(app.openapi())
    guarded = Guards(app, settings)
    if not settings.allow_origins:
        return guarded
    return CORSMiddleware(guarded, settings.allow_origins, ["GET", "POST"], allow_headers=["*"])


def _add_public_routes(router: APIRouter) -> None:
    page = (_PLAYGROUND / "index.html").read_bytes()
    public: dict[str, Any] = {"security": []}

    @router.get("/", response_class=Response, openapi_extra=public, responses={200: {"content": {"text/html": {}}}})
    async def playground() -> Response:
        """The playground, for a browser."""
        return HTMLResponse(page)

    @router.get("/health", response_model=schema.Health, openapi_extra=public)
    async def health() -> Response:
        """The server listens only once the model is warm, so any answer means that it is ready."""
        return reply({"status": "ok"})

    router.mount("/playground", StaticFiles(directory=_PLAYGROUND))


def _describe_token(description: dict[str, Any]) -> None:
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"token": []}]


async def _failure(request: Request, error: Exception) -> Response:
    return _as_refusal(error).response()


def _as_refusal(error: Exception) -> RefusalError:
    match error:
        case RefusalError():
            return error
        case UserError():
            status = 413 if isinstance(error, WorkLimitError) else 400
            return RefusalError(status, with_keywords(error.with_flags, "`{}`"))
        case RequestValidationError():
            return RefusalError(422, _first_mistake(error))
        case HTTPException(status_code=400):
            return RefusalError(400, "The body cannot be read. Send JSON, in UTF-8.")
        case HTTPException():
            return RefusalError(error.status_code, f"{error.detail}. /openapi.json lists the routes.", error.headers)
    return RefusalError(500, "The server failed on this request. Its log says where.")


def _first_mistake(error: RequestValidationError) -> str:
    mistake = error.errors()[0]
    if mistake["type"] == "json_invalid":
        return f"The body is not JSON: {mistake['ctx']['error']}, at character {mistake['loc'][1]}."
    # The place also names the branches of a union that were tried, such as list[str].
    keys = [str(key)[:60] for key in mistake["loc"][1:] if not re.search(r"\[|^constrained-", str(key))]
    if not keys:
        return "The body must be a JSON object. /openapi.json describes it."
    return f"`{'.'.join(keys)}`: {mistake['msg']}. /openapi.json describes the request."

"""What every request passes before a route sees it: the host, the origin, the token and the size of the body."""

import asyncio
import contextlib
import logging
import re
import secrets
import traceback
import zlib

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from maskgan_tf.serving.schema import RefusalError
from maskgan_tf.serving.settings import MAX_BODY_BYTES, MAX_DOCUMENT_BODY_BYTES, ServerSettings, is_loopback

log = logging.getLogger(__name__)

_BODY_SECONDS = 30
_LINGER_SECONDS = 5
# These are the same for every model. A browser must load the page before it can ask for the token.
_PUBLIC_PATH = re.compile(r"/|/health|/openapi\.json|/playground/.*")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_SAFETY_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Guards:
    """ASGI middleware. It also drops the work of a client that has gone, and keeps users' text out of the log."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._settings = settings
        self._checks_host = is_loopback(settings.host)
        self._public_names = set(map(_host_name, settings.allow_hosts))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SAFETY_HEADERS]
            await send(message)

        request = Request(scope, receive)
        try:
            self._check_sender(request.headers)
            self._check_token(request)
            body = await _read_body(request)
        except RefusalError as refusal:
            await _refuse(refusal, receive, send_safely)
            return
        except ClientDisconnect:
            return
        # `curl -d` calls its JSON a form, and TensorFlow Serving accepts that. The origin check keeps real forms out.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        if request.method == "POST":
            await self._answer_while_wanted(scope, body, receive, send_safely)
        else:
            await self._answer(scope, body, send_safely)

    def _check_sender(self, headers: Headers) -> None:
        """Any web page can make a browser call this machine: directly, or under a name that it points here."""
        host = headers.get("host", "")
        if self._checks_host and not is_loopback(_host_name(host)) and _host_name(host) not in self._public_names:
            raise RefusalError(403, "This server does not answer to that Host. Name it in --allow_hosts.")
        # A proxy may rewrite the Host, and the playground's own requests then come from a public name.
        own_hosts = (host, *map(str.lower, self._settings.allow_hosts))
        own_origins = [f"{scheme}://{name}" for scheme in ("http", "https") for name in own_hosts]
        is_welcome = headers.get("origin") in (None, *own_origins, *self._settings.allow_origins)
        if not is_welcome and self._settings.token is None:  # Another site cannot know a token.
            raise RefusalError(403, "Pages of other sites may not call this server. Name yours in --allow_origins.")

    def _check_token(self, request: Request) -> None:
        token = self._settings.token
        if token is None or (request.method in ("GET", "HEAD") and _PUBLIC_PATH.fullmatch(request.scope["path"])):
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), token.encode()):
            sentence = "This server needs its token. Send the header `Authorization: Bearer TOKEN`."
            raise RefusalError(401, sentence, {"WWW-Authenticate": "Bearer"})

    async def _answer_while_wanted(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        answering = asyncio.ensure_future(self._answer(scope, body, send))
        gone = asyncio.ensure_future(receive())  # After the body, the only message is that the client has gone.
        try:
            await asyncio.wait([answering, gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            answering.cancel()
            gone.cancel()

    async def _answer(self, scope: Scope, body: bytes, send: Send) -> None:
        messages: asyncio.Queue[Message] = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": body})
        try:
            await self._app(scope, messages.get, send)
        except Exception as error:  # The app has replied with 500. An exception's message may quote the request.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("A request failed with %s:\n%s", type(error).__name__, frames)


def _host_name(host: str) -> str:
    """Without its port, in lower case."""
    return re.sub(r":\d+$", "", host).lower()


async def _read_body(request: Request) -> bytes:
    limit = MAX_DOCUMENT_BODY_BYTES if request.scope["path"].startswith("/v1/documents/") else MAX_BODY_BYTES
    _check_size(int(request.headers.get("content-length", 0)), limit)
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body), limit)
    except TimeoutError:
        raise RefusalError(408, f"The request did not arrive whole within {_BODY_SECONDS} seconds.") from None
    is_packed = request.headers.get("content-encoding", "").lower() == "gzip"
    return _unpacked(bytes(body), limit) if is_packed else bytes(body)


def _unpacked(packed: bytes, limit: int) -> bytes:
    try:
        body = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(packed, limit + 1)
    except zlib.error:
        raise RefusalError(400, "The body is said to be gzip, and is not.") from None
    _check_size(len(body), limit)
    return body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RefusalError(413, f"The request is larger than {limit:,} bytes. Send the texts in parts.")


async def _refuse(refusal: RefusalError, receive: Receive, send: Send) -> None:
    """Replies at once, and then lets the body go by: a client that is cut off while it sends never reads the reply."""
    response = refusal.response()
    await send({"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while (await receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})

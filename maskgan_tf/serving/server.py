"""The server's life: it claims a port, warms the model, says that it is ready, and finishes its requests to stop."""

import asyncio
import contextlib
import errno
import gc
import logging
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from maskgan_tf.errors import UserError
from maskgan_tf.serving.settings import ServerSettings

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

log = logging.getLogger(__name__)

_KEEP_ALIVE_SECONDS = 75  # Longer than the usual clients and proxies, so that they are the ones to hang up.
_SHUTDOWN_SECONDS = 300
HEADER_SECONDS = 10.0
_WANTED_OPEN_FILES = 8_192
_FEWEST_GRAPH_THREADS = 4
# After each eager op, a thread waits this long for Python's lock if another is busy, as one that traces a graph is.
_SWITCH_SECONDS = 0.0002


class _Connection(H11Protocol):
    """Adds what uvicorn lacks: a deadline for a request's headers, and a bound on the number of connections."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline_timer: asyncio.TimerHandle | None = None
        self._wait_for_request(HEADER_SECONDS)
        open_ones: list[Any] = [each for each in self.connections if not each.transport.is_closing()]
        if len(open_ones) > max_connections():
            waiting = [each for each in open_ones if not each.has_request() or each.cycle.more_body]
            min(waiting, key=lambda each: each.waiting_since).transport.abort()  # At worst, that is this one.

    def data_received(self, data: bytes) -> None:
        if self.timeout_keep_alive_task is not None:  # These are the first bytes since the last reply.
            self._wait_for_request(HEADER_SECONDS)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._wait_for_request(_KEEP_ALIVE_SECONDS + HEADER_SECONDS)  # Also ends a client that never reads its reply.
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_deadline()
        super().connection_lost(exc)

    def has_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _wait_for_request(self, seconds: float) -> None:
        self._cancel_deadline()
        self.waiting_since = self.loop.time()
        self._deadline_timer = self.loop.call_later(seconds, self._close_if_idle)

    def _cancel_deadline(self) -> None:
        if self._deadline_timer:
            self._deadline_timer.cancel()

    def _close_if_idle(self) -> None:
        if not self.has_request():
            self.transport.abort()


def max_connections() -> int:
    """A quarter of the files that may be open. The rest leave room for a burst that is accepted before it is closed."""
    return min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _WANTED_OPEN_FILES) // 4


def claim_port(settings: ServerSettings) -> socket.socket:
    """A socket that is bound and does not listen yet. It is the server's first step, before TensorFlow starts."""
    _reserve_graph_threads()
    try:
        found = socket.getaddrinfo(settings.host.strip("[]"), settings.port, proto=socket.IPPROTO_TCP)
    except (socket.gaierror, UnicodeError):
        raise UserError(f"--host={settings.host} is not an address. Give one such as 127.0.0.1 or 0.0.0.0.") from None
    # IPv4 first. asyncio turns off the delay of small packets only if the socket names its protocol.
    family, kind, protocol, _, address = min(found, key=lambda each: each[0])
    listener = socket.socket(family, kind, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # For a restart on the same port.
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise _cannot_listen(settings, error) from None
    return listener


def _reserve_graph_threads() -> None:
    """A long graph keeps one of TensorFlow's threads to itself, so even on one core a short graph needs another."""
    usual = os.environ.get("TF_NUM_INTEROP_THREADS", "")
    threads = int(usual) if usual.isdecimal() else os.cpu_count() or 1
    os.environ["TF_NUM_INTEROP_THREADS"] = str(max(threads, _FEWEST_GRAPH_THREADS))


def serve(
    infiller: "Infiller", settings: ServerSettings, listener: socket.socket, announce: Callable[[str], None], seed: int
) -> None:
    """Runs until SIGTERM or Ctrl-C. `announce` gets the server's address once it can answer."""
    from maskgan_tf.serving.app import create_app
    from maskgan_tf.serving.service import Service

    log.info("Warming up %s.", infiller.model.name)
    logging.getLogger("maskgan_tf.inference").setLevel(logging.ERROR)  # Its warnings quote users' words.
    server = http_server(create_app(Service(infiller, settings, seed), settings))
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.collect()
    gc.freeze()  # What is loaded is many objects. A full collection among them would hold up a request.
    try:
        listener.listen(server.config.backlog)
    except OSError as error:  # Another server has started on the port meanwhile.
        raise _cannot_listen(settings, error) from None
    # uvicorn raises the signal again once it has finished. With this handler, that is an ordinary end.
    signal.signal(signal.SIGTERM, server.handle_exit)
    announce(url_of(listener))
    server.run([listener])


def http_server(app: ASGIApp) -> uvicorn.Server:
    allowed, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):  # The hard limit may be lower.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, _WANTED_OPEN_FILES), hard_limit))
    config = uvicorn.Config(
        app,
        http=_Connection,
        backlog=max_connections() // 2,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    if address in ("0.0.0.0", "::"):
        address = socket.gethostname()
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _cannot_listen(settings: ServerSettings, error: OSError) -> UserError:
    if error.errno == errno.EADDRINUSE:
        return UserError(f"Port {settings.port} is already in use. Stop what uses it, or choose another --port.")
    return UserError(
        f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. Check --host and --port."
    )

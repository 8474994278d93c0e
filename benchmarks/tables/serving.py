"""How soon the server starts and answers, what batching gains, and whether it lasts. It needs an idle machine."""

import asyncio
import collections
import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import cloze, models
from benchmarks.harness import ROOT, Row, Work, table
from benchmarks.models import DISTILGPT2, MODERNBERT
from benchmarks.server_requests import LARGE, MALFORMED, ONE_LINE

_CLIENTS = 32
_SECONDS = 5  # Of each measure of throughput.
_WATCHED_FILLS = 20
_PAUSE_SECONDS = 0.5  # Between the fills that are sent beside a large request.
_SOAK_REQUESTS = 10_000
_TOO_LARGE = 413


class _Server(NamedTuple):
    port: int
    process: psutil.Process
    start_seconds: float

    @property
    def gigabytes(self) -> str:
        return f"{self.process.memory_info().rss / 1e9:.2f}"


@contextlib.contextmanager
def _serving(model: str | Path) -> Iterator[_Server]:
    """A server that has traced the graph of a plain fill."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "maskgan_tf", "serve", f"--model={model}", "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as process:
        try:
            port = int(json.loads(process.stdout.readline())["url"].rpartition(":")[2])
            server = _Server(port, psutil.Process(process.pid), time.perf_counter() - began)
            for _ in range(3):
                asyncio.run(_timed(port, _fill(ONE_LINE)))
                while server.process.cpu_percent(interval=1) > 5:  # It is tracing.
                    pass
            yield server
        finally:
            process.kill()


def _fill(text: str) -> bytes:
    return json.dumps({"texts": [text]}).encode()


async def _send_all(port: int, bodies: Iterable[bytes], clients: int, route: str = "/v1/fill") -> collections.Counter:
    """How often each status came back. It is bare HTTP, so that the clients take little of the server's processor."""
    statuses: collections.Counter[int] = collections.Counter()
    remaining = iter(bodies)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in remaining:
            writer.write(f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode())
            writer.write(body)
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            json.loads(await reader.readexactly(int(head.partition("content-length:")[2].split()[0])))
            statuses[int(head.split()[1])] += 1
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return statuses


async def _timed(port: int, body: bytes, route: str = "/v1/fill") -> tuple[float, int]:
    """The seconds and the status of one request."""
    began = time.perf_counter()
    (status,) = await _send_all(port, [body], 1, route)
    return time.perf_counter() - began, status


def _throughput(port: int, texts: list[str], clients: int) -> float:
    began = time.perf_counter()
    bodies = itertools.takewhile(lambda _: time.perf_counter() - began < _SECONDS, map(_fill, itertools.cycle(texts)))
    statuses = asyncio.run(_send_all(port, bodies, clients))
    assert list(statuses) == [200], statuses
    return statuses[200] / (time.perf_counter() - began)


async def _waits_beside_large_requests(port: int) -> list[float]:
    """Each kind of request shrinks by a tenth until it is accepted. The first of a kind also has a graph to trace."""
    waits = []
    for kind, (route, size, body_at) in LARGE.items():
        status = _TOO_LARGE
        while status == _TOO_LARGE and size:
            large = asyncio.create_task(_timed(port, json.dumps(body_at(size)).encode(), route))
            for watched in itertools.count():
                if (await asyncio.wait([large], timeout=_PAUSE_SECONDS))[0]:
                    break
                if kind == list(LARGE)[-1] and watched == _WATCHED_FILLS:
                    return waits
                seconds, fills_status = await _timed(port, _fill(ONE_LINE))
                assert fills_status == 200, fills_status
                waits.append(seconds)
            _, status = large.result()
            size = size * 9 // 10
    return waits


def _texts(work: Work) -> list[str]:
    return [case.with_blanks() for case in cloze.cases(work.corpora.lines("Banking77").test, 1, 200)]


@table(minutes=13)
def serving(work: Work) -> Iterator[Row]:
    """Requests have one bank query with one blank, and the clients share the server's core. The longest wait is that of
    such a fill while the server works on the largest request that it accepts, of each of 15 kinds."""
    texts = _texts(work)

    def cells(model: str | Path) -> Row:
        with _serving(model) as server:
            alone = statistics.median(asyncio.run(_timed(server.port, _fill(text)))[0] for text in texts[:21])
            return {
                "Start, s": f"{server.start_seconds:.1f}",
                "A fill, ms": f"{1000 * alone:.0f}",
                f"Fills a second for {_CLIENTS} clients": f"{_throughput(server.port, texts, _CLIENTS):.0f}",
                "Memory, GB": server.gigabytes,
                "The longest wait, s": f"{max(asyncio.run(_waits_beside_large_requests(server.port))):.2f}",
            }

    served = {
        "The LSTM of Banking77": models.on_lines(work, "Banking77").path,
        "ModernBERT": f"hf://{MODERNBERT}",
        "DistilGPT-2": f"hf://{DISTILGPT2}",
    }
    for title, model in served.items():
        yield {"Model": title} | work.once(f"serving-{title}", lambda model=model: cells(model))


@table(minutes=2)
def long_service(work: Work) -> Iterator[Row]:
    """32 clients send that LSTM 10,000 requests. One in ten is malformed, and no two of the others are equal."""
    good = (_fill(f"{text} {number}") for number, text in enumerate(itertools.cycle(_texts(work))))
    malformed = itertools.cycle(MALFORMED)
    bodies = (next(malformed if number % 10 == 9 else good) for number in itertools.count())
    with _serving(models.on_lines(work, "Banking77").path) as server:
        memory = [server.gigabytes]
        statuses: collections.Counter[int] = collections.Counter()
        for _ in range(2):
            statuses += asyncio.run(_send_all(server.port, itertools.islice(bodies, _SOAK_REQUESTS // 2), _CLIENTS))
            memory.append(server.gigabytes)
    yield {
        "Replies of 5xx": str(sum(count for status, count in statuses.items() if status >= 500)),
        "Memory before, halfway and after, GB": ", ".join(memory),
    }

"""How soon the server starts, what it adds to a Python call, what batching gains, and whether it lasts.

    python benchmarks/serving.py --model=runs/imdb [--soak=10000]
    python benchmarks/serving.py --model=runs/imdb --start
    python benchmarks/serving.py --model=runs/imdb --beside

`--beside` sends the largest request of each kind that the server accepts, and times one-blank fills while it runs.
Otherwise each text has 20 tokens, 3 of them blanks, and is written by the model. The clients run on the same machine,
each on a connection of its own, and send their next request as soon as they have an answer.
"""

import argparse
import asyncio
import collections
import itertools
import json
import random
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import psutil

from maskgan_tf.cli import console

if TYPE_CHECKING:
    from maskgan_tf import Infiller

TOKENS = 20
BLANKS = 3
CLIENTS = 32
WARM_UP_SECONDS = 20  # The server answers eagerly until it has traced its graph.
WATCHED_FILLS = 20
PAUSE_SECONDS = 0.5  # Between the fills that are sent beside a large request.
ONE_LINE = "I want to ___ my card today."
MALFORMED = [
    b'{"texts": ["cut off',
    b'{"texts": "not a list"}',
    b'{"texts": ["caf\xe9 ___"]}',
    b'{"texts": ["\\ud83d ___"]}',
    b'{"texts": ["a bad <m:0>"]}',
    b'{"texts": ["___"], "temperature": NaN}',
    b'{"texts": ["___"], "label": "no such label"}',
    b'{"texts": ["<m:200> <m:200>"], "num_fills": 2000}',
    b"[" * 5000,
    b"",
]
PROSE = "The prisoner said tbat he had never seen the watch before, and the jury did not believe a word of it"
OTHER_LANGUAGES = (  # Their dictionaries are among the largest, and are loaded when they are first needed.
    "Der Zeuge sagte, dass er die Uhr noch nie gesehen habe, und niemand wollte ihm das glauben.",
    "Świadek powiedział, że nigdy nie widział tego zegarka, ale nikt nie chciał mu w to uwierzyć.",
    "Свидетель сказал, что никогда не видел этих часов, но никто не хотел ему верить.",
)


def prose(words: int, blank: str = "", every: int = 5) -> str:
    """Few stretches of it recur, and one word in ten is misspelt."""
    rng = random.Random(0)
    drawn = rng.choices(PROSE.split(), k=words)
    drawn = [word + rng.choice("aeilnrst") * (rng.random() < 0.1) for word in drawn]
    return " ".join(blank if blank and at % every == every - 1 else word for at, word in enumerate(drawn))


# For each kind of large request: its route, a size to start from, and its body at a given size.
LARGE: dict[str, tuple[str, int, Callable[[int], dict]]] = {
    "fill, many texts": ("/v1/fill", 1_000, lambda n: {"texts": [prose(20, "___")] * n}),
    "fill, one text": ("/v1/fill", 12_000, lambda n: {"texts": [prose(n, "___")]}),
    "fill, many fills": ("/v1/fill", 2_000, lambda n: {"texts": [prose(20, "<m:1-3>", 10)], "num_fills": n}),
    "score, long blanks": ("/v1/score", 90, lambda n: {"text": "I <m:200> " * n, "fills": [["a"] * n]}),
    "score, many fills": ("/v1/score", 1_000, lambda n: {"text": ONE_LINE, "fills": [prose(60)] * n}),
    "sample, many texts": ("/v1/sample", 1_000, lambda n: {"count": n, "length": 80, "temperature": 1.0}),
    "augment": ("/v1/augment", 60_000, lambda n: {"texts": [prose(n)], "variants": 5}),
    "correct": ("/v1/correct", 60_000, lambda n: {"texts": [prose(n)]}),
    "correct, new languages": ("/v1/correct", 1, lambda n: {"texts": ["\n\n".join(OTHER_LANGUAGES)]}),
    "correct, full stops": ("/v1/correct", 900_000, lambda n: {"texts": ["My card is lost" + "." * n + "and I"]}),
    "surprise": ("/v1/surprise", 12_000, lambda n: {"texts": [prose(n)]}),
    "looks_real": ("/v1/looks_real", 1_000, lambda n: {"texts": [prose(30)] * n}),
    "fill-mask": ("/", 2_000, lambda n: {"inputs": prose(n, "[MASK]"), "parameters": {"targets": ["good", "bad"]}}),
    "predict": ("/v1/models/maskgan:predict", 1_000, lambda n: {"instances": [prose(20, "___")] * n}),
    # With a large model this takes minutes, so it comes last and is watched only for WATCHED_FILLS.
    "sample, one text": ("/v1/sample", 10_000, lambda n: {"length": n, "min_length": n, "temperature": 1.0}),
}


def make_texts(infiller: "Infiller", count: int) -> list[str]:
    rng = random.Random(0)
    words = [word for text in infiller.sample(2 * count, TOKENS, seed=0) for word in text.split() if word.isalpha()]
    texts = []
    for start in range(0, min(count * TOKENS, len(words) - TOKENS), TOKENS):
        hidden = rng.sample(range(TOKENS), BLANKS)
        texts.append(" ".join("___" if at in hidden else words[start + at] for at in range(TOKENS)))
    return texts


def body_of(text: str) -> bytes:
    return json.dumps({"texts": [text]}).encode()


class Client:
    """Bare HTTP, so that the clients take little of the processor from the server."""

    async def connect(self, port: int) -> "Client":
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    async def post(self, body: bytes, route: str = "/v1/fill") -> int:
        head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self._writer.write(head.encode() + body)
        head = (await self._reader.readuntil(b"\r\n\r\n")).decode().lower()
        json.loads(await self._reader.readexactly(int(head.partition("content-length:")[2].split()[0])))
        return int(head.split()[1])

    def close(self) -> None:
        self._writer.close()


async def send_all(port: int, bodies: Iterable[bytes], clients: int) -> collections.Counter[int]:
    """How often each status came back."""
    statuses: collections.Counter[int] = collections.Counter()
    remaining = iter(bodies)

    async def work() -> None:
        client = await Client().connect(port)
        for body in remaining:
            status = await client.post(body)
            statuses[status] += 1
        client.close()

    await asyncio.gather(*(work() for _ in range(clients)))
    return statuses


async def latency(infiller: "Infiller", port: int, texts: list[str]) -> dict[str, float]:
    """The two calls take turns, so that a change in the machine's load reaches both."""
    client = await Client().connect(port)
    python = []
    http = []
    for text in texts:
        start = time.perf_counter()
        infiller.fill(text)
        middle = time.perf_counter()
        assert await client.post(body_of(text)) == 200
        python.append(1000 * (middle - start))
        http.append(1000 * (time.perf_counter() - middle))
    client.close()
    python_ms = statistics.median(python)
    http_ms = statistics.median(http)
    return {"python_ms": python_ms, "http_ms": http_ms, "added_ms": http_ms - python_ms}


async def throughput(port: int, texts: list[str], clients: int, seconds: float) -> float:
    start = time.perf_counter()
    bodies = itertools.takewhile(lambda _: time.perf_counter() - start < seconds, map(body_of, itertools.cycle(texts)))
    statuses = await send_all(port, bodies, clients)
    assert list(statuses) == [200], statuses
    return statuses[200] / (time.perf_counter() - start)


def soak_bodies(texts: list[str]) -> Iterator[bytes]:
    """No two good texts are equal, so that a cache of them would show."""
    malformed = itertools.cycle(MALFORMED)
    for number, text in enumerate(itertools.cycle(texts)):
        yield next(malformed) if number % 10 == 9 else body_of(f"{text.rpartition(' ')[0]} {number}")


async def soak(port: int, texts: list[str], requests: int, server: psutil.Process) -> dict[str, object]:
    bodies = soak_bodies(texts)
    statuses: collections.Counter[int] = collections.Counter()
    memory = [server.memory_info().rss >> 20]
    for _ in range(10):
        statuses += await send_all(port, itertools.islice(bodies, requests // 10), CLIENTS)
        memory.append(server.memory_info().rss >> 20)
    return {"statuses": statuses, "megabytes_by_tenth": memory}


async def measure_start(options: argparse.Namespace, server: subprocess.Popen[bytes]) -> None:
    """In seconds of processor time, which other programs disturb less than the time on the clock."""
    process = psutil.Process(server.pid)
    assert server.stdout
    port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
    times = [sum(process.cpu_times()[:2])]
    await send_all(port, [body_of(ONE_LINE)], 1)
    times.append(sum(process.cpu_times()[:2]))
    while process.cpu_percent(interval=2) > 5:  # It is tracing.
        pass
    times.append(sum(process.cpu_times()[:2]))
    await send_all(port, [body_of(ONE_LINE)] * 10, 1)
    later = (sum(process.cpu_times()[:2]) - times[-1]) / 10
    infill = [sys.executable, "-m", "maskgan_tf", "infill", f"--model={options.model}", ONE_LINE]
    subprocess.run(infill, check=True, stdout=subprocess.DEVNULL)
    figures = {
        "infill": sum(psutil.Process().cpu_times()[2:4]),
        "until_ready": times[0],
        "first_fill": times[1] - times[0],
        "tracing": times[2] - times[1],
        "later_fill": later,
        "megabytes": process.memory_info().rss >> 20,
    }
    print(json.dumps(figures))


async def timed(port: int, server: psutil.Process, body: bytes, route: str = "/v1/fill") -> tuple[float, float, int]:
    """Seconds on the clock, the server's processor time in all of its threads meanwhile, and the status."""
    client = await Client().connect(port)
    start = time.perf_counter()
    used = sum(server.cpu_times()[:2])
    status = await client.post(body, route)
    client.close()
    return round(time.perf_counter() - start, 2), round(sum(server.cpu_times()[:2]) - used, 2), status


async def beside(port: int, server: psutil.Process, kind: str) -> dict[str, object]:
    """Shrinks a request by a tenth until it is accepted. The first of a kind also has its graph to trace."""
    route, size, body_at = LARGE[kind]
    refusals = []
    while True:
        large = asyncio.create_task(timed(port, server, json.dumps(body_at(size)).encode(), route))
        waits = []
        while not (await asyncio.wait([large], timeout=PAUSE_SECONDS))[0]:
            waits.append(await timed(port, server, body_of(ONE_LINE)))
            if kind == list(LARGE)[-1] and len(waits) == WATCHED_FILLS:
                return {
                    "kind": kind,
                    "size": size,
                    "longest_wait": max(waits)[0],
                    "slowest_refusal": max(refusals or [0]),
                }
        seconds, cpu_seconds, status = large.result()
        if status != 413 or size == 1:
            break
        refusals.append(seconds)
        size = size * 9 // 10
    assert all(each[2] == 200 for each in waits), waits
    return {
        "kind": kind,
        "size": size,
        "status": status,
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "slowest_refusal": max(refusals, default=None),
        "fills": len(waits),
        "longest_wait": max((each[0] for each in waits), default=None),
        "longest_wait_cpu": max((each[1] for each in waits), default=None),
    }


async def measure_beside(options: argparse.Namespace, server: subprocess.Popen[bytes]) -> None:
    process = psutil.Process(server.pid)
    assert server.stdout
    port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
    if not options.cold:
        for _ in range(3):
            await send_all(port, [body_of(ONE_LINE)], 1)
            while process.cpu_percent(interval=1) > 5:  # It is tracing.
                pass
        seconds, cpu_seconds, _ = await timed(port, process, body_of(ONE_LINE))
        print(json.dumps({"kind": "alone", "seconds": seconds, "cpu_seconds": cpu_seconds}), flush=True)
    for kind in LARGE:
        if kind.startswith(tuple(options.beside or [""])):
            print(json.dumps(await beside(port, process, kind)), flush=True)


async def measure(options: argparse.Namespace, server: subprocess.Popen[bytes]) -> None:
    console.set_up()
    console.load_tensorflow()
    from maskgan_tf import Infiller

    infiller = Infiller.load(options.model)
    texts = make_texts(infiller, 200)
    infiller.fill(texts[0])
    assert server.stdout
    port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
    await throughput(port, texts, 1, WARM_UP_SECONDS)
    print(json.dumps(await latency(infiller, port, texts)), flush=True)
    one = await throughput(port, texts, 1, options.seconds)
    many = await throughput(port, texts, CLIENTS, options.seconds)
    print(json.dumps({"per_second_1": one, f"per_second_{CLIENTS}": many, "gain": many / one}), flush=True)
    if options.soak:
        print(json.dumps(await soak(port, texts, options.soak, psutil.Process(server.pid))))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the server is stopped too.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--seconds", type=float, default=5, help="of each measure of throughput")
    parser.add_argument("--soak", type=int, default=0, help="requests to send afterwards, one in ten malformed")
    parser.add_argument("--start", action="store_true", help="measures the start instead")
    parser.add_argument("--beside", nargs="*", help="measures waits beside large requests: all, or these kinds")
    parser.add_argument("--cold", action="store_true", help="with --beside, the fill's graph is not traced first")
    options = parser.parse_args()
    chosen = measure_start if options.start else measure if options.beside is None else measure_beside
    command = [sys.executable, "-m", "maskgan_tf", "serve", f"--model={options.model}", "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            asyncio.run(chosen(options, server))
        finally:
            server.kill()


if __name__ == "__main__":
    main()

"""What the server is sent: malformed requests, and the largest of each kind."""

import random
from collections.abc import Callable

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

"""Fills the blanks in your text: <m> or ___ is one token, <m:3> three, <m:1-4> one to four.

  maskgan infill --model=runs/imdb "The acting was ___ and the plot <m:1-3>."
  maskgan infill --model=runs/imdb --input=lines.txt --num_fills=5 --json

With neither texts nor --input it reads standard input, which at a terminal is a prompt.
"""

import contextlib
import dataclasses
import itertools
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskgan_tf.cli import augment, console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.config import DataConfig
from maskgan_tf.data import tables
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError
from maskgan_tf.inference.decoding import Decoding, Sampling
from maskgan_tf.run import Run

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Fill, Infiller

log = logging.getLogger(__name__)

_MOST_REPORTED = 50


def define(flags: Flags) -> None:
    flags.takes_texts = True
    flags.add_model()
    flags.add_guidance()
    flags.add("input", str, None, "A file of texts: one a line, or CSV, TSV or JSON Lines.")
    flags.add_settings(DataConfig, ["text_field", "encoding"])
    flags.add_settings(Decoding)
    flags.add_json()
    flags.heading("In place of filling:")
    flags.add("candidates", str, None, "Score these fills: | between fills, ; between the blanks of one.")
    flags.add("looks_real", bool, False, "Show the discriminator's probability for each token.")
    flags.add("augment", int, None, "Write N variants of each record, with its other columns.", low=1, high=10_000)
    flags.add("refill", float, 0.15, "Share of the words that a variant draws afresh.", low=0.001, high=1)
    flags.add("label_field", str, None, "The column with each record's class, for --augment.")


def run(flags: Flags) -> None:
    folder = Run(flags.required("model"))
    folder.manifest()
    if flags.texts and flags["input"]:
        raise UserError("Give texts as arguments or in --input, not both.")
    if len(tasks := [f"--{name}" for name in ("candidates", "looks_real", "augment") if flags[name]]) > 1:
        raise UserError(f"Choose one of {' and '.join(tasks)}.")
    console.load_tensorflow()
    from maskgan_tf.inference.infiller import Infiller

    infiller, options = Infiller(folder, flags["stage"], flags["guidance"]), flags.given_settings(Decoding)
    if flags["augment"]:
        augment.write_variants(infiller, _rows(flags), flags, flags.given_settings(Sampling))
    elif flags["looks_real"]:
        for text in _texts(flags):
            scores = infiller.looks_real(text, flags["label"])
            if flags["json"]:
                console.print_json(
                    {"input": text, "tokens": [{"token": token, "probability": p} for token, p in scores]}
                )
            else:
                print(" ".join(f"{token}[{p:.2f}]" for token, p in scores))
    elif flags["candidates"]:
        candidates = [fill.split(";") for fill in flags["candidates"].split("|")]
        _print(
            ((text, infiller.score(text, candidates, flags["label"], flags["blank"])) for text in _texts(flags)),
            flags["json"],
            True,
        )
    elif not flags.texts and not flags["input"] and sys.stdin.isatty():
        _prompt(infiller, options, flags["json"])
    else:
        texts, copies = itertools.tee(_texts(flags))
        _print(((next(copies), fills) for fills in infiller.fill_many(texts, **options)), flags["json"])


def _input(flags: Flags) -> Path | None:
    return None if flags["input"] in (None, "-") else Path(flags["input"]).expanduser()


def _texts(flags: Flags) -> Iterable[str]:
    path = _input(flags)
    if path and tables.is_table(path, flags["text_field"]):
        return (row.text for row in _rows(flags))
    return flags.texts or read_lines(path, flags["encoding"])


def _rows(flags: Flags) -> Iterator[tables.Row]:
    if path := _input(flags):
        return tables.read_rows(path, flags["encoding"], flags["text_field"], flags["label_field"])
    return (tables.Row({"text": text}, "text", None) for text in _texts(flags) if text.strip())


def _print(results: Iterable[tuple[str, list["Fill"]]], as_json: bool, with_scores: bool = False) -> None:
    reported: set[str] = set()
    for text, fills in results:
        unknown = list(dict.fromkeys(word for fill in fills for word in fill.unknown))
        if (new := [word for word in unknown if word not in reported]) and len(reported) < _MOST_REPORTED:
            log.warning("the model does not know: %s", ", ".join(new[:_MOST_REPORTED]))
            reported.update(new)
        if as_json:
            listed = [{"text": fill.text, "blanks": fill.blanks, "score": fill.score} for fill in fills]
            console.print_json({"input": text, "fills": listed, "unknown": unknown})
        else:
            for fill in fills:
                print(f"{fill.score:.2f}\t" * with_scores + re.sub(r"\r?\n", " ", fill.text))


def _prompt(infiller: "Infiller", options: dict[str, Any], as_json: bool) -> None:
    from maskgan_tf.inference.blanks import marker_pattern

    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 - gives input() editing and history

    marker = marker_pattern(options.get("blank"))
    styled = "\033[1;32m{}\033[0m" if sys.stdout.isatty() and "NO_COLOR" not in os.environ else "[{}]"
    log.info("Type a text with %s for each blank. Ctrl-D ends.", options.get("blank") or "___")
    with contextlib.suppress(EOFError):
        while True:
            try:
                text = input("> ")
                fills = infiller.fill(text, **options)
            except UserError as error:
                log.error("%s", error)
                continue
            if not as_json:
                between = re.split(marker, text)
                marked = ([styled.format(blank) for blank in fill.blanks] + [""] for fill in fills)
                texts = ("".join(itertools.chain(*zip(between, blanks, strict=True))) for blanks in marked)
                fills = [dataclasses.replace(fill, text=shown) for fill, shown in zip(fills, texts, strict=True)]
            _print([(text, fills)], as_json, len(fills) > 1)
    print()

"""Fills the blanks in your text.

  ___          one word          th___t        letters inside a word
  <m>          any one token     <w:th????t>   a word that matches: ? is one letter, * any run
  <m:3>        three tokens      <w:bad|had>   one of these words or patterns
  <m:1-4>      one to four tokens    <m:sentence>  one whole sentence

  maskgan infill --model=runs/imdb "The acting was ___ and the plot <m:1-3>."
  maskgan infill --model=runs/imdb --input=lines.txt --num_fills=5 --json
  maskgan infill --model=runs/books --input=book.tei.xml --output=restored.tei.xml

With neither texts nor --input it reads standard input, which at a terminal is a prompt.
"""

import collections
import contextlib
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from maskgan_tf.cli import augment, console, inputs
from maskgan_tf.cli.fills import Printer
from maskgan_tf.cli.flags import Flags
from maskgan_tf.cli.infillers import infiller_of
from maskgan_tf.cli.rewriting import Rewrite
from maskgan_tf.data.rewriting import PlacedText
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.documents import readers
from maskgan_tf.documents.passage import Edit, Passage, Verbatim
from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import BATCH_TEXTS, CHANGED_SHARE, MAX_VARIANTS, Decoding, Sampling
from maskgan_tf.inference.results import Result
from maskgan_tf.store.loading import open_model

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

log = logging.getLogger(__name__)

Answer = Callable[[Iterable[str]], Iterator[Result]]


def define(flags: Flags) -> None:
    flags.takes_texts = True
    flags.add_model()
    flags.add_guidance()
    flags.add(
        "input", str, None, "A file of texts, one a line; a table such as CSV; or a document such as Markdown or TEI."
    )
    flags.add("output", str, None, "Write the input to this file with its texts filled, and all else as it was.")
    flags.add_settings(DataConfig, ["text_field", "format", "encoding", "sheet"])
    flags.add_settings(Decoding)
    flags.add_json()
    flags.heading("In place of filling:")
    flags.add("candidates", str, None, "Score these fills: | between fills, ; between the blanks of one.")
    flags.add(
        "looks_real", bool, False, "Show how likely each token is to belong where it stands, to find wrong words."
    )
    flags.add(
        "augment", int, None, "Write up to N variants of each record, with its other columns.", low=1, high=MAX_VARIANTS
    )
    flags.add("refill", float, CHANGED_SHARE, "Largest share of the words that a variant changes.", low=0.001, high=1)
    about = "Share of the variants that are wholly new texts of the record's class, from a model that writes."
    flags.add("new_rows", float, 0.0, about, low=0, high=1)
    flags.add("keep", str, None, "A regular expression for what --augment must leave as it is.")
    flags.add("label_field", str, None, "The column with each record's class, for --augment.")
    flags.common(
        *(
            "model",
            "input",
            "output",
            "text_field",
            "num_fills",
            "decode",
            "temperature",
            "seed",
            "label",
            "allow",
            "ban",
        ),
        *("blank", "candidates", "augment", "keep", "label_field", "json"),
    )


def run(flags: Flags) -> None:
    inputs.check(flags)
    if len(tasks := [f"--{name}" for name in ("candidates", "looks_real", "augment") if flags[name]]) > 1:
        raise UserError(f"Choose one of {' and '.join(tasks)}.")
    if flags["output"] and (others := [*tasks, *(f"--{name}" for name in flags.given(["json", "num_fills"]))]):
        raise UserError(f"--output writes the best fill of each text in its place. Leave out {others[0]}.")
    prints_document = inputs.kind_of(flags) in readers.READERS and not (tasks or flags.given(["json", "num_fills"]))
    if flags["output"] or prints_document:
        with Rewrite.of(flags, by_line=True) as rewrite:
            collections.deque(rewrite.texts(), maxlen=0)  # It finds bad input before the model is loaded.
            _write_filled(_open_infiller(flags), rewrite, flags)
        return
    infiller = _open_infiller(flags)
    if flags["augment"]:
        augment.write_variants(infiller, augment.open_input(infiller, flags), flags, flags.given_settings(Sampling))
    elif flags["looks_real"]:
        _print_looks(infiller, flags)
    elif flags["candidates"]:
        _answer(_scoring(infiller, flags), flags)
    else:
        _answer(infiller.filler(**flags.given_settings(Decoding)), flags)


def _open_infiller(flags: Flags) -> "Infiller":
    model = open_model(flags.required("model"), flags["stage"])
    return infiller_of(model, flags["guidance"])


def _answer(answer: Answer, flags: Flags) -> None:
    is_prompt = not flags.texts and not flags["input"] and sys.stdin.isatty()
    marker = flags["blank"] or "___"
    printer = Printer(flags["json"], with_scores=bool(flags["candidates"]), is_prompt=is_prompt)
    if is_prompt:
        _prompt(answer, printer, marker)
        return
    total = 0
    for batch in inputs.batches(flags, BATCH_TEXTS):
        for given, result in zip(batch, answer(given.text for given in batch), strict=True):
            printer.print(result, given.place)
        sys.stdout.flush()
        total += len(batch)
    _check_failures(printer, total)


def _write_filled(infiller: "Infiller", rewrite: Rewrite, flags: Flags) -> None:
    """A line or a cell that cannot be filled stays as it is, and so does such a gap of a document."""
    printer = Printer(as_json=False)
    totals: collections.Counter[str] = collections.Counter()
    options = flags.given_settings(Decoding)

    def passages(are_verbatim: bool) -> Iterator[Passage]:
        return (placed.passage for _, placed in rewrite.texts() if isinstance(placed.passage, Verbatim) == are_verbatim)

    results = infiller.filler(**options)(each.text for each in passages(True))
    filled_passages = infiller.fill_passages(passages(False), (each.prose() for each in passages(False)), **options)

    def edits(name: str, placed: PlacedText) -> list[Edit]:
        place = f"{name or flags['input'] or 'The input'}, line {placed.line}"
        totals["texts"] += 1
        if isinstance(placed.passage, Verbatim):
            result = next(results)
            printer.report(result, place)
            return [Edit(0, len(placed.passage.text), fill.text) for fill in result.fills[:1]]
        filled = next(filled_passages)
        for result in filled.results:
            printer.report(result, place)
        totals.update(passages=1, filled=len(filled.edits), unfilled=filled.unfilled, left=filled.left)
        return filled.edits

    rewrite.write(edits)
    if totals["passages"]:
        _report_gaps(totals["filled"], totals["unfilled"], totals["left"])
    if totals["unfilled"] and infiller.tokenizer.unit == "words" and not infiller.model.vocabulary.has_spelling:
        log.info("A model also offers rare words if it was trained with --min_count=1, or with --pretrained.")
    _check_failures(printer, totals["texts"])


def _report_gaps(filled: int, unfilled: int, left: int) -> None:
    if not filled + unfilled + left:
        log.warning("The document has no gap and no blank, so it stays as it is.")
        return
    sentences = [f"Filled {filled:,} of the {filled + unfilled + left:,} gaps and blanks."]
    if unfilled:
        sentences.append(f"No word fits {unfilled:,}.")
    if left:
        sentences.append(f"{left:,} were not tried, as they are too large, in numbers, or no losses.")
    log.info("%s", " ".join(sentences))


def _check_failures(printer: Printer, total: int) -> None:
    if printer.failures and total > 1:
        raise UserError(f"{printer.failures:,} of {total:,} texts could not be filled. The others were.")
    if printer.failures:
        raise UserError("Nothing was filled.")


def _prompt(answer: Answer, printer: Printer, marker: str) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 - gives input() editing and history

    log.info("Type a text with %s for each blank. Ctrl-D ends.", marker)
    with contextlib.suppress(EOFError):
        while True:
            printer.print(next(answer([input("> ")])))
    print()


def _scoring(infiller: "Infiller", flags: Flags) -> Answer:
    candidates = [fill.split(";") for fill in flags["candidates"].split("|")]
    infiller.score("", [], flags["label"], flags["blank"])  # A bad flag is refused once, and not for each text.

    def score(text: str) -> Result:
        try:
            fills = infiller.score(text, candidates, flags["label"], flags["blank"])
        except UserError as error:
            return Result(text, [], error=str(error))
        return Result(text, fills, tuple(dict.fromkeys(word for fill in fills for word in fill.unknown)))

    return lambda texts: map(score, texts)


def _print_looks(infiller: "Infiller", flags: Flags) -> None:
    for batch in inputs.batches(flags, 1):
        for text, _ in batch:
            looks = infiller.looks_real(text, flags["label"])
            if flags["json"]:
                tokens = [{"token": token, "probability": probability} for token, probability in looks]
                console.print_json({"input": text, "tokens": tokens})
            else:
                console.print_text(" ".join(f"{token}[{probability:.2f}]" for token, probability in looks))
        sys.stdout.flush()

"""Finds the wrong words in a scanned or mistyped text, and mends them.

  maskgan correct --model=runs/papers "The prisoner said tbat lie was inno- cent."
  maskgan correct --model=runs/papers --input=page.txt --output=mended.txt --changes=changes.csv
  maskgan correct --model=runs/papers --input=page.alto.xml --output=mended.alto.xml
  maskgan correct --input=page.txt --apply=changes.csv --output=mended.txt
  maskgan correct --model=runs/papers --input=page.txt --truth=transcribed.txt --output=mended.txt
  maskgan correct --model=runs/papers --check README.md docs

Only the mended words change. With neither texts nor --input it reads standard input.
"""

import contextlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path

from maskgan_tf import files
from maskgan_tf.cli import console, inputs
from maskgan_tf.cli.change_list import ChangeList, ChangeWriter
from maskgan_tf.cli.flags import Flags
from maskgan_tf.cli.infillers import infiller_of
from maskgan_tf.cli.rewriting import Rewrite
from maskgan_tf.cli.truth import Truth
from maskgan_tf.data.rewriting import PlacedText, TextFile
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.documents.passage import Edit
from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import Correcting
from maskgan_tf.inference.results import Change, Correction
from maskgan_tf.inference.work import counted
from maskgan_tf.progress import WarmedBar
from maskgan_tf.store.loading import open_model

log = logging.getLogger(__name__)

_SECONDS_BEFORE_PROGRESS = 5


def define(flags: Flags) -> None:
    flags.takes_texts = True
    flags.add_model()
    flags.add("input", str, None, "A text, a table such as CSV, a document such as HTML or ALTO, or a folder of them.")
    flags.add("output", str, None, "The file to write, or the folder for a folder (auto: standard output).")
    flags.add("changes", str, None, "Also write the changes, and the words left in doubt, to this CSV file.")
    flags.add("apply", str, None, "Make the changes that this CSV file lists. It needs no model.")
    flags.add("examples", str, None, "A table with the columns wrong and right, to learn the errors from.")
    flags.add("words", str, None, "A file of your own words, one on a line. They are right, and may be written.")
    flags.add("truth", str, None, "A person's transcription of the input, or of some of its files, to score against.")
    flags.add("check", bool, False, "Only list the changes, and exit with status 1 if there are any.")
    flags.add_settings(Correcting)
    flags.add_settings(DataConfig, ["text_field", "format", "encoding", "sheet"])
    flags.add_json()


def run(flags: Flags) -> int:
    inputs.check(flags)
    needing_a_model = ["changes", "examples", "words", "truth", "check", "threshold", "keep", "json"]
    if flags["apply"] and (others := flags.given(needing_a_model)):
        raise UserError(f"--apply makes just the changes of its list. Leave out --{next(iter(others))}.")
    if flags["json"] and flags["output"]:
        raise UserError("--json prints its results. Leave out --output, or --json.")
    if flags["check"] and (flags["json"] or flags["output"]):
        raise UserError("--check only lists the changes. Leave out --output and --json, or --check.")
    changes_path = Path(flags["changes"]).expanduser() if flags["changes"] else None
    refusal = "has been edited, or this command did not make it"
    lists = [files.Output(changes_path, "--changes", files.is_unedited, refusal)] if changes_path else []
    truths = Truth.files(Path(flags["truth"]).expanduser()).values() if flags["truth"] else ()
    also_read = [flags["apply"], flags["examples"], flags["words"], *map(str, truths)]
    with Rewrite.of(flags, also_read, lists, only_reads=flags["check"]) as rewrite:
        if flags["apply"]:
            _apply(rewrite, Path(flags["apply"]).expanduser(), flags["encoding"])
            return 0
        changes = _correct(rewrite, flags, changes_path, lists)
        return 1 if flags["check"] and changes else 0


def _apply(rewrite: Rewrite, path: Path, encoding: str) -> None:
    def checked() -> ChangeList:
        changes = ChangeList(path, encoding)
        changes.check({name: file.checksum() for name, file in rewrite.files.items()})
        return changes

    # Nothing is written unless every change can be made.
    trial = checked()
    for name, placed in rewrite.texts():
        trial.edits(name, placed)
    trial.check_all_made()
    rewrite.write(checked().edits)
    log.info("Made %s.", counted(trial.made, "change"))


def _correct(rewrite: Rewrite, flags: Flags, changes_path: Path | None, lists: list[files.Output]) -> int:
    """Returns the number of changes."""
    words = sum(len(placed.passage.text.split()) for _, placed in rewrite.texts())  # It also finds bad input early.
    truth = Truth(Path(flags["truth"]).expanduser(), rewrite.files) if flags["truth"] else None
    model = open_model(flags.required("model"), flags["stage"])
    console.load_tensorflow()
    from maskgan_tf.inference.correction.corrector import with_notices_logged

    checksums = {name: file.checksum() for name, file in rewrite.files.items()} if changes_path else {}
    totals = {"changes": 0, "doubts": 0}
    with contextlib.ExitStack() as stack:
        writer = ChangeWriter(stack.enter_context(files.replacing(changes_path))) if changes_path else None
        bar = stack.enter_context(_progress_bar(words))
        corrections: Iterator[Correction] = infiller_of(model).correct_passages(
            (placed.passage for _, placed in rewrite.texts()),
            examples=flags["examples"] or (),
            words=flags["words"] or (),
            progress=lambda done: bar.update(min(done, words - bar.n)),
            **flags.given_settings(Correcting),
        )
        corrections = with_notices_logged(corrections)

        def corrected(name: str, placed: PlacedText) -> list[Edit]:
            correction = next(corrections)
            totals["changes"] += len(correction.changes)
            totals["doubts"] += len(correction.doubts)
            if writer:
                writer.add(name, checksums[name], placed, correction)
            if truth:
                truth.add(name, correction)
            for change in correction.changes if flags["check"] else ():
                _print_change(rewrite.files[name], placed, change)
            if flags["json"]:
                console.print_json(correction.to_json() | ({} if flags.texts else {"file": name, "line": placed.line}))
            return [Edit(change.start, change.end, change.now) for change in correction.changes]

        if flags["json"] or flags["check"]:
            for name, placed in rewrite.texts():
                corrected(name, placed)
        else:
            rewrite.write(corrected)
        files.check_outputs(lists)  # Again, since someone may have saved a review in the meantime.
    if changes_path:
        files.record_digest(changes_path)
    review = f" They are listed in {changes_path}." if changes_path else " Add --changes=FILE.csv to review them."
    verb = "Found" if flags["check"] else "Made"
    made = f"{verb} {counted(totals['changes'], 'change')}, and left {counted(totals['doubts'], 'word')} in doubt."
    log.info("%s%s", made, review if any(totals.values()) else "")
    for line in truth.report(Correcting(**flags.given_settings(Correcting)).threshold) if truth else ():
        log.info("%s", line)
    return totals["changes"]


def _print_change(file: TextFile, placed: PlacedText, change: Change) -> None:
    line, column = placed.place_of(change.start)
    was, now = (" ".join(text.split()) for text in (change.was, change.now))
    console.print_text(f"{file.name or file.path}:{line}:{column}: {was} -> {now}")


def _progress_bar(words: int) -> WarmedBar:
    """In a log file it takes a line now and then."""
    interval = 0.5 if sys.stderr.isatty() else 30
    return WarmedBar(total=words, unit=" words", delay=_SECONDS_BEFORE_PROGRESS, mininterval=interval, leave=False)

"""Writes new text, one sample a line.

maskgan sample --model=runs/imdb --count=5 --prompt="This film"
maskgan sample --model=runs/mine --include=card,abroad --min_length=12
maskgan sample --model=runs/mine --count=100 --unique --exclude=my.txt --keep_if=rules.py:score
maskgan sample --model=runs/tickets --per_label=50 --output=rows.csv
"""

import csv
import io
import logging
from collections.abc import Iterable
from pathlib import Path

from maskgan_tf import files
from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.cli.infillers import infiller_of
from maskgan_tf.data.formats.writing import could_run
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.inference import filtering
from maskgan_tf.inference.options import MAX_PER_LABEL, Writing
from maskgan_tf.objectives.function import TextFunction
from maskgan_tf.store.loading import open_model, paths_of
from maskgan_tf.store.model import Model

log = logging.getLogger(__name__)

_READING = ("text_field", "format", "encoding", "sheet")


def define(flags: Flags) -> None:
    flags.add_model()
    flags.add_guidance()
    flags.add("count", int, 5, "How many samples.", low=0)
    flags.add("length", int, None, "Most tokens after the prompt (auto: the training length).", low=1)
    flags.add("prompt", str, "", "Text to go on from.")
    flags.add_settings(Writing)
    flags.add_json()
    flags.heading("In place of --count, a table with the columns text and label.")
    flags.add("per_label", int, None, "How many rows of each label.", low=1, high=MAX_PER_LABEL)
    flags.add("output", str, None, "The .csv file to write the table to (auto: standard output).")
    flags.heading("Drawing until there are enough samples of the kind that you want.")
    flags.add("unique", bool, False, "Repeat no text.")
    flags.add("exclude", str, None, "A file whose texts are never given, such as the training text.")
    flags.add("keep_if", str, None, "FILE.py:NAME, a function that scores a list of texts. Keep those above zero.")
    flags.add("max_draws", int, None, "Give up after this many draws (auto: 100 a sample, at least 2,000).", low=1)
    flags.heading("How to read the file of --exclude (auto: as the model's own text was read).")
    flags.add_settings(DataConfig, _READING)


def run(flags: Flags) -> None:
    if flags["per_label"] or flags["output"]:
        _write_table(flags)
        return
    model = open_model(flags.required("model"), flags["stage"])
    sample_filter = _sample_filter(flags, model)
    count = flags["count"]
    limit = (flags["max_draws"] or filtering.usual_limit(count)) if sample_filter else count
    infiller = infiller_of(model, flags["guidance"])
    draws = infiller.sample_many(limit, flags["length"], flags["prompt"], **flags.given_settings(Writing))
    if not sample_filter:
        _print(draws, flags["json"], model)
        return
    _print(sample_filter.select(draws, count), flags["json"], model)
    if sample_filter.kept < count:
        raise UserError(
            f"{sample_filter.report()} That is the limit, and fewer than --count={count}. Raise --max_draws, "
            "try another --temperature, or train towards the rule with --reward_function."
        )
    log.info("%s", sample_filter.report())


def _write_table(flags: Flags) -> None:
    output = _checked_output(flags)
    model = open_model(flags["model"], flags["stage"])
    excluded = _excluded(flags, model)
    infiller = infiller_of(model, flags["guidance"])
    options = flags.given_settings(Writing)
    rows = infiller.sample_table(flags["per_label"], flags["length"], flags["prompt"], excluded, **options)
    if output:
        files.write_text(output, _as_csv(rows))
        files.record_digest(output)
        log.info("Wrote %s rows to %s.", f"{len(rows):,}", output)
    elif flags["json"]:
        for row in rows:
            console.print_json(row)
    else:
        for line in _as_csv(rows).splitlines():
            console.print_text(line)


def _checked_output(flags: Flags) -> Path | None:
    if not flags["per_label"]:
        raise UserError("--output is for the table of --per_label. To save plain samples, end the command with > FILE.")
    if other := next(iter(flags.given(["count", "keep_if", "max_draws"])), None):
        raise UserError(f"--{other} is not for a table. Leave it out, or leave out --per_label.")
    read = [*paths_of(flags.required("model")), flags["exclude"]]
    if not flags["output"]:
        files.check_outputs([files.PRINTED], read)
        return None
    output = Path(flags["output"]).expanduser()
    if output.suffix.lower() != ".csv" or flags["json"]:
        raise UserError("--output writes a .csv file. For JSON Lines, give --json and end the command with > FILE.")
    refusal = "exists, and is not a table that this command wrote and nobody has edited"
    files.check_outputs([files.Output(output, "--output", files.is_unedited, refusal)], read)
    return output


def _as_csv(rows: list[dict[str, str]]) -> str:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = io.StringIO()
    cells = [[f"'{cell}" if could_run(cell) else cell for cell in (row["text"], row["label"])] for row in rows]
    csv.writer(table, lineterminator="\n").writerows([["text", "label"], *cells])
    return table.getvalue()


def _excluded(flags: Flags, model: Model) -> list[str]:
    if flags["exclude"] is None:
        return []
    return filtering.texts_in(Path(flags["exclude"]).expanduser(), flags.given(_READING), model.config.data)


def _sample_filter(flags: Flags, model: Model) -> filtering.SampleFilter | None:
    if not flags["unique"] and not flags.given(["exclude", "keep_if"]):
        return None
    excluded = _excluded(flags, model)
    keep_if = None if flags["keep_if"] is None else TextFunction.of(flags["keep_if"], "--keep_if")
    return filtering.SampleFilter(model.vocabulary.lowercase, flags["unique"], excluded, keep_if)


def _print(texts: Iterable[str], as_json: bool, model: Model) -> None:
    for text in texts:
        if as_json:
            console.print_json({"text": text})
        elif "\n" in text and model.vocabulary.layout == "records":  # An empty line shows where it ends.
            for line in [*text.split("\n"), ""]:
                console.print_text(line)
        else:
            console.print_text(" ".join(filter(None, text.split("\n"))))

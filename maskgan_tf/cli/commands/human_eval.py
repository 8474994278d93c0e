"""Makes a blind study for people to rate, and tallies their answers.

  maskgan human_eval --systems=runs/ptb:gan,runs/ptb:mle,real --output=study
  maskgan human_eval --key=study/key.json ratings-*.json

Send the raters study/rate.html alone: the key says which text is whose.
"""

import logging
from pathlib import Path

from maskgan_tf import files
from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.config import MAX_SEQUENCE_LENGTH
from maskgan_tf.errors import UserError
from maskgan_tf.store.loading import paths_of

log = logging.getLogger(__name__)


def define(flags: Flags) -> None:
    flags.takes_texts = True
    about = "What to compare, two or more of: a model, RUN:STAGE, a file with a text a line, real (held-out text)."
    flags.add("systems", tuple, (), about)
    flags.add("output", str, None, "The folder for the raters' page and the key.")
    flags.add("pairs", int, 100, "Pairs of texts to rate for each two systems.", low=1, high=10_000)
    about = "Tokens in a text (auto: the first model's training length)."
    flags.add("length", int, None, about, low=2, high=MAX_SEQUENCE_LENGTH)
    about = "Temperature of the models' samples; lower is safer and duller."
    flags.add("temperature", float, 1.0, about, low=0.001, high=100)
    flags.add("seed", int, 0, "Seed of the samples and the shuffle.", low=0, high=2**30)
    flags.add("key", str, None, "Tally the raters' files, given as arguments, with this key.")
    flags.add_json()


def run(flags: Flags) -> None:
    systems = [path for name in flags["systems"] for path in paths_of(name)]
    files.check_outputs([files.PRINTED], [flags["key"], *flags.texts, *systems])
    if flags["key"] or flags.texts:
        _tally(flags)
    else:
        _make(flags)


def _make(flags: Flags) -> None:
    systems = flags.required("systems")
    folder = Path(flags.required("output")).expanduser()
    console.load_tensorflow()
    from maskgan_tf.evaluation import study

    page, key = study.make(systems, folder, flags["pairs"], flags["length"], flags["temperature"], flags["seed"])
    if flags["json"]:
        console.print_json({"page": str(page), "key": str(key)})
    else:
        console.print_text(str(page))
    log.info("Send the raters that page, and keep %s to yourself.", key)


def _tally(flags: Flags) -> None:
    if not flags.texts:
        raise UserError("Name the raters' files after --key.")
    console.load_tensorflow()
    from maskgan_tf.evaluation import study

    rows = study.tally(Path(flags.required("key")).expanduser(), [Path(name) for name in flags.texts])
    if flags["json"]:
        console.print_json({"raters": len(flags.texts), "results": rows})
        return
    table = [["first", "second", "question", "prefer first", "tie", "prefer second", "ratings"]]
    for row in rows:
        shares = [f"{row[name]:.0%} ({low:.0%} to {high:.0%})" for name, (low, high) in row["intervals"].items()]
        table.append([row["first"], row["second"], row["question"], *shares, str(row["ratings"])])
    console.print_table(table)

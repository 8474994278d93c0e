"""Makes a blind study for people to rate, and tallies their answers.

  maskgan human_eval --systems=runs/ptb:gan,runs/ptb:mle,real --output=study
  maskgan human_eval --key=study/key.json ratings-*.json

Send the raters study/rate.html alone: the key says which text is whose.
"""

import logging
from pathlib import Path

from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.config import MAX_SEQUENCE_LENGTH
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import study

log = logging.getLogger(__name__)

_REAL = "real"


def define(flags: Flags) -> None:
    flags.takes_texts = True
    flags.add(
        "systems", tuple, (), "Two or more of: RUN, RUN:STAGE, a file with a text a line, or real (held-out text)."
    )
    flags.add("output", str, None, "The folder for the page and the key.")
    flags.add("pairs", int, 100, "Pairs for each two systems.", low=1, high=10_000)
    flags.add(
        "length",
        int,
        None,
        "Tokens in a text (auto: the first run's training length).",
        low=2,
        high=MAX_SEQUENCE_LENGTH,
    )
    flags.add("temperature", float, 1.0, "Of the models' samples.", low=0.001, high=100)
    flags.add("seed", int, 0, "Seed of the samples and the shuffle.", low=0, high=2**30)
    flags.add("key", str, None, "Tally the raters' files, given as arguments, with this key.")
    flags.add_json()


def run(flags: Flags) -> None:
    if flags["key"] or flags.texts:
        _tally(flags)
        return
    systems, output = flags.required("systems"), Path(flags.required("output")).expanduser()
    if len(set(systems)) < max(len(systems), 2):
        raise UserError("--systems needs two or more different systems.")
    page, key = output / "rate.html", output / "key.json"
    if key.exists():
        raise UserError(f"{output} already holds a study, whose ratings need its key. Choose a new --output.")
    needed = flags["pairs"] * (len(systems) - 1)
    texts = _texts(flags, needed)
    for name, its in texts.items():
        if len(its) < needed:
            raise UserError(f"{name} has {len(its)} texts, and the study needs {needed}. Lower --pairs.")
    study.make(texts, flags["pairs"], flags["seed"], page, key)
    if flags["json"]:
        console.print_json({"page": str(page), "key": str(key)})
    else:
        print(page)
    log.info("Send the raters that page, and keep %s to yourself.", key)


def _texts(flags: Flags, count: int) -> dict[str, list[str]]:
    texts = {
        name: list(filter(str.strip, read_lines(name, cure="Save it as UTF-8.")))
        for name in flags["systems"]
        if Path(name).is_file()
    }
    runs = [name for name in flags["systems"] if name not in texts and name != _REAL]
    if runs:
        console.load_tensorflow()
        from maskgan_tf.evaluation.subject import Subject

        first = Subject.named(runs[0], flags["length"])
        for number, name in enumerate(runs):
            subject = Subject.named(name, first.length)
            texts[name] = [
                "".join(subject.words(text))
                for text in subject.sample(count, flags["temperature"], flags["seed"] + number)
            ]
        if _REAL in flags["systems"]:  # Through the same vocabulary, so that its spelling gives nothing away.
            texts[_REAL] = ["".join(first.words(text)) for text in first.openings(first.run.split("valid"), count)]
    elif _REAL in flags["systems"] and _REAL not in texts:
        raise UserError("real is a run's held-out text, so --systems must name a run too.")
    return {name: texts[name] for name in flags["systems"]}


def _tally(flags: Flags) -> None:
    if not flags.texts:
        raise UserError("Name the raters' files after --key.")
    rows = study.tally(Path(flags.required("key")), [Path(name) for name in flags.texts])
    if flags["json"]:
        console.print_json({"raters": len(flags.texts), "results": rows})
        return
    table = [["first", "second", "question", "prefer first", "tie", "prefer second", "ratings"]]
    for row in rows:
        shares = (f"{row[name]:.0%} ({low:.0%} to {high:.0%})" for name, (low, high) in row["intervals"].items())
        table.append([row["first"], row["second"], row["question"], *shares, str(row["ratings"])])
    console.print_table(table)

"""Measures a model on held-out text. Only infill perplexity and accuracy are measured unless you ask.

maskgan evaluate --model=runs/ptb
maskgan evaluate --model=runs/ptb --judge=runs/judge --report=report.html
"""

import dataclasses
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskgan_tf.cli import console, old_runs
from maskgan_tf.cli.flags import Flags
from maskgan_tf.config import MASK_STRATEGIES, MAX_SEQUENCE_LENGTH, DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation.tables import tables
from maskgan_tf.run import Run

if TYPE_CHECKING:
    from maskgan_tf.data.corpus import Split
    from maskgan_tf.evaluation.subject import Subject

log = logging.getLogger(__name__)

_SAMPLES = 1_000
_TEMPERATURES = ("0.7", "0.8", "0.9", "0.95", "1", "1.05", "1.1")
_DATA_FLAGS = ("data_set", "data_path", "text_field", "label_field", "encoding")


def define(flags: Flags) -> None:
    flags.add_model()
    flags.add_guidance()
    flags.add("data_path", str, None, "A file to score whole, or a data set's folder (auto: the run's own splits).")
    flags.add("split", str, "valid", "The split to score.", choices=("valid", "test", "train"))
    flags.add_settings(DataConfig, ["data_set", "text_field", "label_field", "encoding"])
    flags.add("mask_strategy", str, "random", "Where the blanks go.", choices=MASK_STRATEGIES)
    flags.add("is_present_rate", float, 0.5, "Share of tokens that stay visible.", low=0, high=0.999)
    flags.add(
        "sequence_length",
        int,
        None,
        "Length of windows and samples (auto: as trained).",
        low=2,
        high=MAX_SEQUENCE_LENGTH,
    )
    flags.add("seed", int, 0, "Seed of masks and samples.", low=0, high=2**31 - 1)
    flags.add_json()
    flags.heading("Slower measures:")
    flags.add("grid", bool, False, "Repeat for several mask layouts and rates, and as a language model.")
    flags.add("bleu", bool, False, "BLEU of the filled text.")
    flags.add(
        "samples",
        int,
        None,
        f"Measure this many samples (auto: {_SAMPLES} where they are needed).",
        low=2,
        high=1_000_000,
    )
    flags.add("temperature", float, 1.0, "Their temperature.", low=0.001, high=100)
    flags.add("judge", str, None, "RUN or RUN:STAGE of a separately trained model that scores the samples.")
    flags.add(
        "reverse",
        int,
        None,
        "Train a language model on this many samples, and score real text.",
        low=10,
        high=1_000_000,
    )
    flags.add("temperatures", tuple, (), "Sweep these temperatures, such as 0.8,0.9,1. Needs a judge.")
    flags.add("compare", tuple, (), "More RUN or RUN:STAGE for the sweep (auto: the run's mle beside its gan).")
    flags.add("report", str, None, "Write an HTML page with all of these but --reverse.")


def run(flags: Flags) -> None:
    folder = Run(flags.required("model"))
    folder.manifest()
    temperatures = _temperatures(flags)
    console.load_tensorflow()
    from maskgan_tf.evaluation import measures
    from maskgan_tf.evaluation.subject import Subject

    subject, seed, everything = (
        Subject(folder, flags["stage"], flags["sequence_length"], flags["guidance"]),
        flags["seed"],
        bool(flags["report"]),
    )
    judge, note = _judge(flags, subject)
    name, split = _split(flags, subject)
    mask = (flags["mask_strategy"], flags["is_present_rate"])
    results: dict[str, Any] = {
        "model": subject.name,
        "stage": subject.stage,
        "guidance": flags["guidance"],
        "split": name,
        "sequence_length": subject.length,
    }
    results |= measures.infilling(subject, split, *mask, seed)
    if flags["grid"] or everything:
        results["grid"] = [measures.infilling(subject, split, *each, seed) for each in [*measures.GRID, ("all", 0.0)]]
        results["lm_perplexity"] = results["grid"][-1]["infill_perplexity"]
    if flags["bleu"] or everything:
        results["infill_bleu"] = measures.infill_bleu(subject, split, *mask, seed)
    if everything or judge or flags["samples"] or flags["reverse"]:
        results |= _samples(flags, subject, judge, split)
    if judge:
        results |= {"judge": judge.name, "judge_note": note}
        if temperatures:
            results |= _sweep(flags, subject, judge, temperatures)
    if everything:
        from maskgan_tf.evaluation.report import write_report

        write_report(Path(flags["report"]).expanduser(), results, subject, seed)
        log.info("Wrote %s.", flags["report"])
    if flags["json"]:
        console.print_json(results)
        return
    for number, (title, rows) in enumerate(tables(results)):
        print("\n" * bool(number) + title)
        console.print_table(rows)
    if "verdict" in results:
        print(f"\n{results['verdict']['text']}")


def _temperatures(flags: Flags) -> list[float]:
    written = flags["temperatures"] or (_TEMPERATURES if flags["compare"] or flags["report"] else ())
    try:
        values = [float(value) for value in written]
    except ValueError:
        values = [0.0]
    if not all(0 < value <= 100 for value in values):
        raise UserError("--temperatures takes numbers above 0 and up to 100, such as 0.8,0.9,1.")
    return sorted({*values, flags["temperature"]}) if values else []


def _judge(flags: Flags, subject: "Subject") -> tuple["Subject | None", str]:
    """The named judge. A report falls back on the run's own first model, and says so."""
    own = [stage for stage in ("mle", "lm") if stage in subject.run.stages()]
    if flags["judge"]:
        judge = subject.named(flags["judge"], subject.length)
    elif flags["report"] and own:
        judge = type(subject)(subject.run, own[0], subject.length)
    elif flags["temperatures"] or flags["compare"]:
        raise UserError("A temperature sweep needs --judge=RUN, a model trained separately on the same text.")
    else:
        return None, ""
    if judge.vocabulary.tokenizer != subject.vocabulary.tokenizer:
        raise UserError(
            f"The judge has {judge.vocabulary.tokenizer} tokens, and the model {subject.vocabulary.tokenizer}. "
            "Train it with the same data flags."
        )
    note = ""
    if judge.run.path.resolve() == subject.run.path.resolve():
        note = (
            "It comes from this same run, so it favours that stage's samples. Give --judge=RUN for a fair comparison."
        )
    elif judge.vocabulary.tokens != subject.vocabulary.tokens:
        note = "Its vocabulary differs from the model's, so words that it lacks are scored as unknown."
    if note:
        log.warning("The judge is %s. %s", judge.name, note)
    return judge, note


def _data(flags: Flags, subject: "Subject") -> DataConfig:
    given = flags.given(_DATA_FLAGS)
    data = subject.snapshot.config.data
    if flags["data_path"] and Path(flags["data_path"], "ptb.train.txt").is_file():
        given.setdefault("data_set", "ptb")
    return dataclasses.replace(data, **given)


def _split(flags: Flags, subject: "Subject") -> tuple[str, "Split"]:
    from maskgan_tf.data import preparation, sources, tables

    name, data = flags["split"], _data(flags, subject)
    if not flags["data_path"] and name != "train":
        return name, subject.run.split(name)
    path = Path(flags["data_path"] or "").expanduser()
    has_splits = data.data_set != "text" and (path.is_dir() or path.suffix.lower() in (".gz", ".tgz", ".tar"))
    if flags["data_path"] and not has_splits:
        # A file of one's own: the run's column names apply only if it is a table too.
        is_table = path.is_dir() or tables.is_table(path)
        fields: dict[str, Any] = {
            field: flags[field] or (getattr(data, field) if is_table else None)
            for field in ("text_field", "label_field")
        }
        own = DataConfig(data_path=str(path), encoding=flags["encoding"], **fields)
        return path.name, preparation.encode_records(sources.open_source(own).splits["train"](), subject.vocabulary)
    splits = old_runs.corpus_for(data, subject.vocabulary).splits
    if name not in splits:
        raise UserError(f"{data.data_path} has no {name} split.")
    return name, splits[name]


def _samples(flags: Flags, subject: "Subject", judge: "Subject | None", split: "Split") -> dict[str, Any]:
    from maskgan_tf.evaluation import measures

    count, temperature, seed = flags["samples"] or _SAMPLES, flags["temperature"], flags["seed"]
    try:
        train = old_runs.corpus_for(subject.snapshot.config.data, subject.vocabulary).splits["train"]
    except UserError:
        train = None
        log.warning("The training text is no longer where it was, so the share copied from it is left out.")
    drawn, real = subject.sample(count, temperature, seed), subject.openings(split, count)
    results = {"temperature": temperature}
    for name, texts, held_out in (("samples", drawn, split), ("real", real, None)):
        records = (record.tolist() for record in train.records()) if train else None
        results[name] = measures.of_texts(texts, subject, judge, held_out, records)
    if flags["reverse"]:
        from maskgan_tf.training.reverse import reverse_perplexity

        taught = subject.sample(flags["reverse"], temperature, seed + 1)
        score = reverse_perplexity(subject, taught, subject.openings(split, 10 * _SAMPLES), seed)
        results["samples"] |= {"reverse_perplexity": score, "reverse_samples": len(taught)}
    return results


def _sweep(flags: Flags, subject: "Subject", judge: "Subject", temperatures: list[float]) -> dict[str, Any]:
    from maskgan_tf.evaluation import measures

    own = [
        f"{subject.run.path}:{stage}"
        for stage in ("mle", "gan")
        if stage in subject.run.stages() and stage != subject.kind
    ]
    subjects = [subject, *(subject.named(name, subject.length) for name in flags["compare"] or own)]
    curves: dict[str, Any] = {}
    by_kind: dict[str, Any] = {}
    for each in subjects:
        log.info("Sweeping the temperature of %s.", each.name)
        curve = measures.curve(each, judge, temperatures, flags["samples"] or _SAMPLES, flags["seed"])
        curves[f"{each.run.path}:{each.stage}" if each.name in curves else each.name] = curve
        by_kind.setdefault(each.kind, curve)
    rival = subject.kind if flags["guidance"] else "gan"
    if not {rival, "mle"} <= by_kind.keys():
        return {"curves": curves}
    point = next(point for point in by_kind[rival] if point["temperature"] == flags["temperature"])
    return {"curves": curves, "verdict": measures.verdict(point, by_kind["mle"], rival)}

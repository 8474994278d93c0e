"""Are a model's rows safe to hand on, and of use? How near they come to its training records, and what they teach."""

import collections
import logging
from collections.abc import Sequence

import numpy as np

from maskgan_tf.data import fingerprints
from maskgan_tf.data.corpus import Split
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import samples
from maskgan_tf.evaluation.measures import Result, ratio_intervals
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.inference.options import Writing
from maskgan_tf.inference.writing.writer import Writer
from maskgan_tf.text.classifier import fitted_classifier

log = logging.getLogger(__name__)

Rows = list[tuple[str, str]]  # Texts and their labels.

_USUAL_ROWS = 1_000
_MOST_PER_LABEL = 50
_RAW_DRAWS = 200
_REGULARISATION = 10


def check(infiller: Infiller) -> None:
    """Refuses a model that this report cannot be made for."""
    if not infiller.labels:
        raise UserError("--per_label needs a model with labels. Train one with --label_field.")
    if not infiller.model.fingerprints:
        raise UserError(
            f"{infiller.model.name} has no fingerprints of its training records, to compare rows with. Name a run "
            "folder that this version trained."
        )


def measure(infiller: Infiller, per_label: int | None, seed: int, held_out: Split, training: Split | None) -> Result:
    """A model without labels writes plain samples, and trains no classifier. `training` is needed only for that."""
    model = infiller.model
    log.info("Writing rows, to compare them with the training records.")
    rows: Rows = []
    if infiller.labels:
        per_label = per_label or int(np.clip(_USUAL_ROWS // len(infiller.labels), 1, _MOST_PER_LABEL))
        rows = [(row["text"], row["label"]) for row in infiller.sample_table(per_label, seed=seed)]
    texts = [text for text, _ in rows] if infiller.labels else infiller.sample(_USUAL_ROWS, seed=seed)
    unchecked = Writing(temperature=infiller.temperature, seed=seed)
    raw = Writer(infiller.runtime)(_RAW_DRAWS, None, "", unchecked, lambda notice: None)
    originals = fingerprints.Originals(model.fingerprints["train"])
    columns = {
        "its rows": list(map(fingerprints.fingerprint, texts)),
        "unchecked draws": list(map(fingerprints.fingerprint, raw)),
        "held-out real rows": fingerprints.unpacked(model.fingerprints.get("valid", b"")),
    }
    results: Result = {
        "anonymized": model.card["data"]["anonymized"] if model.is_anonymized else None,
        "counts_people": bool(model.config.data.person_field),
        "nearness": {name: _nearness(its, originals) for name, its in columns.items() if its},
    }
    test = _rows_of(held_out, infiller) if rows else []
    if test and len({label for _, label in rows}) > 1:
        trained_on = {"its rows": rows}
        if training is None:
            log.warning("The training text is not at hand, so the classifier that learns from real rows is left out.")
        else:
            trained_on["real rows"] = _as_many(training, infiller, rows, seed)
        results["classifier"] = {name: _accuracy(its, test) for name, its in trained_on.items()}
    return results


def _nearness(texts: Sequence[bytes], originals: fingerprints.Originals) -> Result:
    similarities = np.array([originals.similarity(text) for text in texts])
    lengths = np.array([len(text) for text in texts])
    return {
        "count": len(texts),
        "copies": int(np.sum(similarities == 1)),
        "long_copies": int(np.sum((similarities == 1) & (lengths >= fingerprints.RUN))),
        "near_copies": sum(map(originals.has_near, texts)),
        "median_similarity": 100 * float(np.median(similarities)),
        "high_similarity": 100 * float(np.quantile(similarities, 0.95)),
    }


def _rows_of(split: Split, infiller: Infiller) -> Rows:
    """The records that have a label, as the model reads them: a word that it does not know is lost."""
    vocabulary = infiller.model.vocabulary
    names = {index: name for name, index in vocabulary.labels.items()}
    split = split.select(np.isin(split.bos_ids, list(names)))
    records = [samples.words_of(ids[ids != vocabulary.unknown], vocabulary) for ids in split.records()]
    texts = map("".join, samples.decoded(infiller.tokenizer, records)) if records else ()
    return list(zip(texts, map(names.__getitem__, split.bos_ids.tolist()), strict=True))


def _as_many(training: Split, infiller: Infiller, rows: Rows, seed: int) -> Rows:
    """Of each label, as many real rows as there are among the `rows`, or all if there are fewer."""
    order = np.random.default_rng(seed).permutation(len(training))
    counts = collections.Counter(infiller.model.vocabulary.labels[label] for _, label in rows)
    chosen = [order[training.bos_ids[order] == label][:count] for label, count in counts.items()]
    return _rows_of(training.select(np.concatenate(chosen)), infiller)


def _accuracy(rows: Rows, test: Rows) -> Result:
    """Of TF-IDF with logistic regression."""
    taught_texts, taught_labels = zip(*rows, strict=True)
    classifier = fitted_classifier(taught_texts, taught_labels, C=_REGULARISATION)
    texts, labels = zip(*test, strict=True)
    is_right = (classifier.predict(texts) == np.array(labels)).astype(float)
    (interval,) = ratio_intervals(is_right[None], np.ones(len(test)))
    figures = {"learnt_rows": len(rows), "tested_rows": len(test), "classifier_accuracy": float(is_right.mean())}
    return figures | {"intervals": {"classifier_accuracy": interval}}

"""The corpus of a training command. A run that has begun keeps its vocabulary and held-out text, and takes no other."""

import dataclasses
import itertools
import logging

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.data import preparation
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.data.preparation import Loader
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.store.model import Model
from maskgan_tf.store.run import Run
from maskgan_tf.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


_SHAPING_THE_VOCABULARY = ("vocab_size", "min_count", "lowercase", "token_pattern")
_SHAPING_THE_SPLITS = ("valid_fraction", "split_seed")
_MANY_UNKNOWN = 0.15
_SAME_TEXT = 0.6  # Share of held-out word pairs that survive a change of tokenizer. Other text has far fewer.


def read_corpus(config: Config, run: Run, start: Model | None, load: Loader) -> Corpus:
    if not run.has_trained():
        return load(config.data, start.vocabulary if start else None, None)
    manifest = run.manifest()
    vocabulary = run.vocabulary()
    if manifest["corpus"] is None:  # Imported weights, which have met no corpus yet.
        return load(config.data, vocabulary, None)
    _check_data_settings(config, run)
    if "text_digest" not in manifest and not _is_text_of_format_1(config.data, run, load):
        raise _another_corpus(run)
    corpus = load(config.data, vocabulary, run.split("valid") if run.keeps_stored_cut() else None)
    if "text_digest" in manifest and corpus.fingerprint() != manifest["corpus"]:
        raise _another_corpus(run)
    return corpus


def record_corpus(config: Config, corpus: Corpus, run: Run, start: Model | None) -> None:
    """Stores what `read_corpus` needs the next time, and the card's facts about the data."""
    is_new = not run.has_trained() or run.manifest()["corpus"] is None
    keeps_cut = not is_new and run.keeps_stored_cut()
    if is_new:
        run.create(config, corpus, borrowed_vocabulary=start is not None or run.has_trained())
    elif "test" in corpus.splits:
        run.save_split("test", corpus.splits["test"])
    run.update(corpus=corpus.fingerprint(), text_digest=corpus.text_digest, stored_cut=keeps_cut)
    run.update_card(data=corpus.description)
    if start and "pretrained" in start.card:
        run.update_card(pretrained=start.card["pretrained"])
    run.make_private()


def describe(corpus: Corpus, is_borrowed: bool) -> None:
    """Says how much text there is. `is_borrowed`: the vocabulary came with earlier weights."""
    vocabulary = corpus.vocabulary
    log.info(
        "The training text has %s tokens, and the vocabulary %s.",
        f"{corpus.splits['train'].num_tokens:,}",
        f"{vocabulary.outputs:,}",
    )
    if vocabulary.unknown == vocabulary.end:
        return
    held_out = corpus.splits["valid"].counts(len(vocabulary))
    share = max(_unknown_share(counts, vocabulary) for counts in (corpus.counts, held_out))
    if share > _MANY_UNKNOWN:
        log.warning("%.0f%% of the tokens are unknown. %s", 100 * share, _cure_for_unknown(vocabulary, is_borrowed))


def _cure_for_unknown(vocabulary: Vocabulary, is_borrowed: bool) -> str:
    if is_borrowed:
        return "The vocabulary is that of the model that this run started from: a new model would know more of them."
    if vocabulary.tokenizer in ("word", "whitespace"):
        return (
            "For text without spaces, such as Chinese, use --tokenizer=char; otherwise try --tokenizer=wordpiece, "
            "--min_count=1 or a larger --vocab_size."
        )
    return "Try more text, or a larger --vocab_size."


def before_the_cut(corpus: Corpus) -> Split:
    """The training and validation records together, in the order in which they were read."""
    parts = [vars(corpus.splits[name]) for name in ("train", "valid")]
    ranges = {name: np.concatenate([part[name] for part in parts]) for name in ("starts", "ends", "openers")}
    everything = dataclasses.replace(corpus.splits["train"], **ranges)
    return everything.select(np.argsort(everything.starts))


def _unknown_share(counts: np.ndarray, vocabulary: Vocabulary) -> float:
    return counts[vocabulary.unknown] / max(counts.sum() - counts[vocabulary.end], 1)


def _another_corpus(run: Run, detail: str = "Repeat those") -> UserError:
    return UserError(
        f"{run.path} was trained on another corpus, or with other data settings. {detail}, or "
        f"fine-tune in a new --base_directory with --init_from={run.path}."
    )


def _check_data_settings(config: Config, run: Run) -> None:
    """The stored vocabulary and split would make these settings do nothing, without a word."""
    stored = vars(run.config().data) | {"lowercase": run.vocabulary().lowercase}
    fixed = _SHAPING_THE_SPLITS + (() if run.borrows_vocabulary() else _SHAPING_THE_VOCABULARY)
    for name in fixed:
        if getattr(config.data, name) not in (None, stored[name]):
            raise _another_corpus(run, f"Use its --{name}={stored[name]}")


def _is_text_of_format_1(data: DataConfig, run: Run, load: Loader) -> bool:
    """Format 1 knows its text by its tokens alone, and some text is tokenized differently today.

    So this cuts the text as format 1 did, and looks for the stored validation text in the result.
    """
    vocabulary = run.vocabulary()
    stored = run.split("valid")
    level = preparation.log.level
    preparation.log.setLevel(logging.ERROR)  # What was read is said when it is read for training.
    try:
        corpus = load(data, vocabulary, None)
    finally:
        preparation.log.setLevel(level)
    if vocabulary.layout == "records":
        records = before_the_cut(corpus)
        cut = records.select(np.random.default_rng(data.split_seed).permutation(len(records))[: len(stored)])
        if _likeness(stored, cut, vocabulary) > _SAME_TEXT:
            return True
    if _likeness(stored, corpus.splits["valid"], vocabulary) <= _SAME_TEXT:
        return False
    # The validation text may be a file of its own. The training text must then hold the words that were learnt from it.
    share_seen = float(np.mean(corpus.counts > 0))
    return run.borrows_vocabulary() or vocabulary.tokenizer == "wordpiece" or share_seen > _SAME_TEXT


def _likeness(stored: Split, fresh: Split, vocabulary: Vocabulary) -> float:
    """The share of neighbouring pairs in `stored` that the same line of `fresh` has too. Lines count from the end."""

    def pairs(split: Split) -> set[tuple[int, int, int]]:
        backwards = np.concatenate(list(split.records()))[::-1]
        lines = np.cumsum(backwards == vocabulary.end).tolist()
        return {(line, *pair) for line, pair in zip(lines, itertools.pairwise(backwards.tolist()), strict=False)}

    before = pairs(stored)
    return len(before & pairs(fresh)) / len(before) if before else 1.0

"""The corpus of a training command. A run that has begun keeps its vocabulary and held-out text, and takes no other."""

import functools
import hashlib
import json
import logging

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.sources import open_source
from maskgan_tf.errors import UserError
from maskgan_tf.inference.mending import mend_for
from maskgan_tf.store.model import Model
from maskgan_tf.store.run import Run
from maskgan_tf.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_MANY_UNKNOWN = 0.15
_MEASURED_RECORDS = 10_000
_QUANTILES = 40


def read_corpus(config: Config, run: Run, start: Model | None) -> Corpus:
    """A run of format 1 has no digest of its text to compare with, so it takes the text that it is given."""
    load = functools.partial(load_corpus, config.data, mend=mend_for(config.data))
    if not run.has_trained():
        return load(start.vocabulary if start else None)
    manifest = run.manifest()
    if manifest["corpus"] is None:  # Imported weights, which have met no corpus yet.
        return load(run.vocabulary())
    corpus = load(run.vocabulary(), run.split("valid") if run.keeps_stored_cut() else None)
    # Another release may mend the same files a little differently.
    is_same_source = manifest.get("noisy_source") and manifest["noisy_source"] == _noisy_source(config)
    if "text_digest" in manifest and corpus.fingerprint() != manifest["corpus"] and not is_same_source:
        raise UserError(
            f"{run.path} was trained on another corpus, or with other data settings. Repeat those, or "
            f"fine-tune in a new --base_directory with --init_from={run.path}."
        )
    return corpus


def record_corpus(config: Config, corpus: Corpus, run: Run, start: Model | None) -> None:
    """Stores what `read_corpus` needs the next time, and the card's description of the data."""
    is_new = not run.has_trained() or run.manifest()["corpus"] is None
    keeps_cut = not is_new and run.keeps_stored_cut()
    if is_new:
        run.create(config, corpus, borrowed_vocabulary=start is not None or run.has_trained())
    elif "test" in corpus.splits:
        run.save_split("test", corpus.splits["test"])
    run.update(corpus=corpus.fingerprint(), text_digest=corpus.text_digest, stored_cut=keeps_cut)
    if corpus.fingerprints:
        run.save_fingerprints(corpus.fingerprints)
    if config.data.is_mended:
        run.update(noisy_source=_noisy_source(config))
    run.update_card(data=corpus.description)
    if corpus.vocabulary.whole_records:
        run.update_card(record_lengths=_length_quantiles(corpus))
    if start and "pretrained" in start.card:
        run.update_card(pretrained=start.card["pretrained"])
    run.make_private()


def _length_quantiles(corpus: Corpus) -> list[int]:
    """In the tokens that a generator writes, without the end marker."""
    train = corpus.splits["train"]
    records = train.select(np.random.default_rng(0).permutation(len(train))[:_MEASURED_RECORDS]).records()
    lengths = [max(len(corpus.vocabulary.without_spelling(record)) - 1, 1) for record in records]
    return np.quantile(lengths, (np.arange(_QUANTILES) + 0.5) / _QUANTILES, method="nearest").tolist()


def _noisy_source(config: Config) -> str | None:
    """A digest of the files and of how they are read. Text in memory has none."""
    identity = open_source(config.data).identity if config.data.is_mended else ""
    reading = [config.data.text_field, config.data.label_field, config.data.sheet, config.data.encoding]
    return hashlib.sha256(json.dumps([identity, *reading]).encode()).hexdigest() if identity else None


def describe(corpus: Corpus, config: Config, is_borrowed: bool) -> None:
    """Says how much text there is. `is_borrowed` means that the vocabulary came with earlier weights."""
    vocabulary = corpus.vocabulary
    tokens = corpus.splits["train"].num_tokens
    log.info("The training text has %s tokens, and the vocabulary %s.", f"{tokens:,}", f"{vocabulary.output_size:,}")
    if vocabulary.unknown == vocabulary.end:
        return
    held_out = corpus.splits["valid"].counts(len(vocabulary))
    share = max(_unknown_share(counts, vocabulary) for counts in (corpus.counts, held_out))
    if share > _MANY_UNKNOWN:
        log.warning("%.0f%% of the tokens are unknown. %s", 100 * share, _advice(corpus, config, is_borrowed))


def _unknown_share(counts: np.ndarray, vocabulary: Vocabulary) -> float:
    return counts[vocabulary.unknown] / max(counts.sum() - counts[vocabulary.end], 1)


def _advice(corpus: Corpus, config: Config, is_borrowed: bool) -> str:
    """Names only what could lower the share of unknown tokens in this run."""
    if is_borrowed:
        return "The vocabulary is that of the model that this run started from: a new model would know more of them."
    remedy = "more text"
    if len(corpus.vocabulary) >= config.data.vocabulary_limit:
        remedy = "a larger --vocab_size"
    elif corpus.min_count > 1:
        remedy = "--min_count=1"
    if corpus.vocabulary.tokenizer not in ("word", "whitespace"):
        return f"Try {remedy}."
    return (
        "For text without spaces, such as Chinese, use --tokenizer=char; otherwise try --tokenizer=wordpiece, "
        f"or {remedy}."
    )

"""The one thing most worth doing next, by rules of thumb. `plain.NEXT_STEPS` has the words for each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maskgan_tf.data.corpus import Split
from maskgan_tf.settings import settled
from maskgan_tf.store.model import Model
from maskgan_tf.store.run import Run

_MOSTLY_UNKNOWN = 0.5
_OFTEN_UNKNOWN = 0.1
_OFTEN_COPIED = 0.3
_PASSES = (4, 12)  # Few, and enough, over the training text, for a model that starts from nothing.
_PRETRAINED_PASSES = (1, 4)
_FEW_TOKENS = 1_000_000
_PREDICTABLE = 0.5  # On text that is this easy to restore, a model of one's own does as well as a pretrained one.


def next_step(figures: Mapping[str, Any], model: Model, run: Run, training: Split) -> str | None:
    """A key of `plain.NEXT_STEPS`: the first rule that applies."""
    if model.config.gan.reward_weight:  # It was trained for the user's own reward, of which these figures say nothing.
        return None
    vocabulary = model.vocabulary
    is_pretrained = vocabulary.published is not None
    has_own_words = figures["unit"] == "word" and not is_pretrained
    unknown = figures["unknown_share"] or 0
    accuracy = figures["word_accuracy"] or 0
    beats_baseline = accuracy > (figures["baseline_word_accuracy"] or 0)
    passes, is_improving = _progress(run, training)
    few_passes, enough_passes = _PRETRAINED_PASSES if is_pretrained else _PASSES
    train_longer = "more_time" if _ran_out_of_time(run) else "train_longer"

    if model.blind:
        return "train_mle"
    if has_own_words and unknown > _MOSTLY_UNKNOWN:
        return "characters"
    if is_improving and passes < few_passes:
        return train_longer
    if has_own_words and unknown > _OFTEN_UNKNOWN and len(vocabulary) >= model.config.data.vocab_size:
        return "larger_vocabulary"
    if (figures["copied_share"] or 0) > _OFTEN_COPIED:
        return "add_text"
    if has_own_words and training.num_tokens < _FEW_TOKENS and accuracy < _PREDICTABLE:
        return "pretrained"
    if is_improving and (not beats_baseline or passes < enough_passes):
        return train_longer
    return "add_text"


def _ran_out_of_time(run: Run) -> bool:
    checkpoint = run.checkpoint_header("mle")
    return checkpoint is not None and checkpoint.facts.get("ended") == "time"


def _progress(run: Run, training: Split) -> tuple[float, bool]:
    """About how often the mle stage went through the text, and whether its last validation was its best."""
    checks = [entry for entry in run.metrics() if entry["stage"] == "mle" and entry.get("valid_perplexity")]
    if not checks or "mle" not in run.stages():
        return 0.0, True
    settings = run.model_header("mle").config.training
    windows = np.ceil(training.lengths / settled(settings.sequence_length)).sum()
    passes = checks[-1]["step"] * settled(settings.batch_size) / windows
    return passes, checks[-1]["valid_perplexity"] <= min(entry["valid_perplexity"] for entry in checks)

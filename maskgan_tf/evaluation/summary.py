"""Is it any good? The few metrics that training ends with, and that `evaluate` begins with."""

import gc
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.evaluation import inputs, ngrams, samples, summary_text, word_accuracy
from maskgan_tf.evaluation.temperature import choose_temperature
from maskgan_tf.evaluation.word_accuracy import ENOUGH_WORDS, GUESSES, NO_ID, Example, Guesses, HiddenWord
from maskgan_tf.inference.calibration import FEWEST_WORDS_TO_FIT, CalibrationFit
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.inference.options import Sampling
from maskgan_tf.inference.writing import choosing
from maskgan_tf.settings import settled
from maskgan_tf.store.model import Model
from maskgan_tf.store.run import Run
from maskgan_tf.text.tokenizer import Tokenizer

Quality = dict[str, Any]  # JSON, as a model's card holds it.

COPYING = ("sampling_temperature", "copied_share", "chosen_copied_share", "has_labels", "most_copied_label")

_SAMPLES = 200
_PRETRAINED_SAMPLES = 50
_CHOSEN_AT_ONCE = 10
_SCREENING_ROUNDS = 10  # All labels together are screened with this many times as many samples,
_SUSPECTS = 4  # and so many of them are then measured in full.

# For the advice.
_MOSTLY_UNKNOWN = 0.5
_OFTEN_UNKNOWN = 0.1
_OFTEN_COPIED = 0.3
_PASSES = (4, 12)  # Few, and enough, over the training text, for a model that starts from nothing.
_PRETRAINED_PASSES = (1, 4)
_FEW_TOKENS = 1_000_000
_PREDICTABLE = 0.5  # On text that is this easy to restore, a model of one's own does as well as a pretrained one.


@dataclass(frozen=True)
class Summary:
    """`quality` holds no text of the corpus, so it may travel with the model. `examples` does."""

    quality: Quality
    examples: list[Example]

    def lines(self) -> list[str]:
        return summary_text.lines(self.quality, [example._asdict() for example in self.examples])


def summarize(run: Run, corpus: Corpus, seconds: float = math.inf, most_seconds: float = math.inf) -> Summary:
    """Measures the run's last model on the validation text, and stores the results in its card.

    It first chooses the temperature to write at, and counts the copies among samples, which it does however short the
    time is. Then comes word accuracy, with a calibration from the same words. If `seconds` are too few, the other
    measures use fewer samples or are left out. To hide enough words, it may take up to `most_seconds`.
    """
    began = time.monotonic()
    end = began + seconds
    header = run.model_header()
    infiller = inputs.open_infiller(run.path, None)
    training = samples.running_text(corpus.splits["train"], corpus.vocabulary)
    temperature = choose_temperature(infiller, corpus.splits["valid"], training, _part_way(end, 0.3))
    copied = copied_share(infiller, training, temperature, _part_way(end, 0.3))
    gaps = word_accuracy.draw_gaps(corpus.splits["valid"], infiller.tokenizer)
    calibration = CalibrationFit(infiller.tokenizer)
    # A left-to-right model is too slow at guessing to reach the words that a comparison needs.
    fewest = summary_text.FEWEST_WORDS_TO_COMPARE if infiller.runtime.reads_ahead else FEWEST_WORDS_TO_FIT
    deadlines = [(ENOUGH_WORDS, _part_way(end, 0.5)), (fewest, _part_way(end, 0.9)), (0, began + most_seconds)]
    guesses = word_accuracy.guess(infiller, gaps, deadlines, calibration)
    gaps = gaps[: len(guesses)]
    quality = accuracy(infiller, guesses) | baseline_accuracy(training, infiller.tokenizer, gaps)
    quality["calibration"] = calibration.numbers()
    quality |= copied | most_copied_label(infiller, training, temperature, _part_way(end, 0.8))
    quality["next_step"] = next_step(quality, infiller.model, run, corpus.splits["train"])
    examples = word_accuracy.examples(infiller.tokenizer, gaps, guesses)

    quality["adversarial"] = None
    if header.state.stage == "gan" and "mle" in run.stages() and time.monotonic() < end:
        after = (guesses, _unlabelled(infiller, 1.0, _part_way(end, 0.3)))
        del infiller
        gc.collect()  # Two pretrained models at once would take more memory than training does.
        quality["adversarial"] = _adversarial_change(inputs.open_infiller(run.path, "mle"), gaps, *after, end)
    run.save_quality(header.metadata, quality)
    return Summary(quality, examples)


def _part_way(end: float, share: float) -> float:
    """A deadline that uses this share of the time from now to the `end`."""
    now = time.monotonic()
    return now + (end - now) * share


def stored_quality(card: Mapping[str, Any]) -> Mapping[str, Any]:
    """What `summarize` left in a model's card, if anything."""
    quality = card.get("quality")
    return quality if isinstance(quality, Mapping) else {}


def accuracy(infiller: Infiller, guesses: Guesses) -> Quality:
    return {
        "unit": _unit(infiller),
        "in_pieces": infiller.tokenizer.unit == "pieces",
        "hidden_words": len(guesses),
        "word_accuracy": guesses.accuracy(1),
        "word_accuracy_in_five": guesses.accuracy(GUESSES),
        "unknown_share": float(np.mean(guesses.answers == NO_ID)) if len(guesses) else None,
    }


def baseline_accuracy(training: np.ndarray, tokenizer: Tokenizer, gaps: list[HiddenWord]) -> Quality:
    guesses = word_accuracy.guess_by_counting(training, tokenizer, gaps)
    return {"baseline_word_accuracy": guesses.accuracy(1), "baseline_word_accuracy_in_five": guesses.accuracy(GUESSES)}


def copied_share(infiller: Infiller, training: np.ndarray, temperature: float, deadline: float = math.inf) -> Quality:
    """The share of raw draws that repeat the `training` text.

    Until the deadline, it also measures the texts that a published discriminator chooses.
    """
    vocabulary = infiller.model.vocabulary
    copies = samples.draw_copies(infiller, _no_labels(infiller), temperature, 0, math.inf, training)
    quality = {
        "sampling_temperature": temperature,
        "copied_share": float(copies.mean()),
        "has_labels": bool(vocabulary.labels),
    }
    if chosen := _chosen(infiller, temperature, deadline):
        quality["chosen_copied_share"] = float(samples.are_copies(chosen, training, vocabulary.end).mean())
    return quality


def _chosen(infiller: Infiller, temperature: float, deadline: float) -> list[samples.Ids]:
    """Texts that the model's published discriminator has chosen, if it does so by default."""
    warmer = choosing.temperature_to_choose_at(temperature)
    best_of = infiller.runtime.best_of(Sampling())
    batches = _sample_count(infiller) // 2 // _CHOSEN_AT_ONCE if best_of > 1 else 0
    texts: list[str] = []
    for seed in range(batches):
        if time.monotonic() < deadline:
            texts += infiller.sample_result(_CHOSEN_AT_ONCE, temperature=warmer, best_of=best_of, seed=seed).texts
    return [[*ids, infiller.model.vocabulary.end] for ids in infiller.runtime.ids(texts)] if texts else []


def _sample_count(infiller: Infiller) -> int:
    return _PRETRAINED_SAMPLES if infiller.model.settings.is_pretrained else _SAMPLES


def _no_labels(infiller: Infiller) -> list[int]:
    return [infiller.model.vocabulary.end] * _sample_count(infiller)


def _unlabelled(infiller: Infiller, temperature: float, deadline: float) -> list[samples.Ids]:
    return samples.draw_for_users(infiller, _no_labels(infiller), temperature, 0, deadline)


def most_copied_label(
    infiller: Infiller, training: np.ndarray, temperature: float, deadline: float = math.inf
) -> Quality:
    """The `label` whose samples are most often copies, and their `share`; or None if time ran out.

    The highest of many rough shares is too high, so the suspects are measured again with new samples.
    """
    vocabulary = infiller.model.vocabulary

    def shares(labels: list[str], rounds: int, seed: int, until: float) -> dict[str, float]:
        """Empty unless every label got a sample."""
        bos_ids = [vocabulary.labels[label] for label in labels] * rounds
        copies = samples.draw_copies(infiller, bos_ids, temperature, seed, until, training)
        if len(copies) < len(labels):
            return {}
        return {label: float(copies[place :: len(labels)].mean()) for place, label in enumerate(labels)}

    suspects = list(vocabulary.labels)
    count = _sample_count(infiller)
    if len(suspects) > _SUSPECTS:
        rounds = math.ceil(_SCREENING_ROUNDS * count / len(suspects))
        rough = shares(suspects, min(rounds, count), 1, _part_way(deadline, 0.7))
        suspects = sorted(rough, key=rough.__getitem__, reverse=True)[:_SUSPECTS]
    measured = shares(suspects, count, 2, deadline)
    if not measured:
        return {"most_copied_label": None}
    worst = max(measured, key=measured.__getitem__)
    return {"most_copied_label": {"label": worst, "share": measured[worst]}}


def _unit(infiller: Infiller) -> str:
    if infiller.tokenizer.unit != "other":
        return "word"
    return "character" if infiller.model.vocabulary.tokenizer == "char" else "token"


def _adversarial_change(
    earlier: Infiller, gaps: list[HiddenWord], guesses: Guesses, texts: list[samples.Ids], end: float
) -> Quality | None:
    """Compares the `earlier` model with the last one's guesses and texts. None if too little could be measured."""
    earlier_texts = _unlabelled(earlier, 1.0, _part_way(end, 0.4))[: len(texts)]
    earlier_guesses = word_accuracy.guess(earlier, gaps, [(0, end)])
    if len(earlier_guesses) < summary_text.FEWEST_WORDS_TO_COMPARE or not earlier_texts:
        return None
    hits = {"before": earlier_guesses.hits(1), "after": guesses.hits(1)[: len(earlier_guesses)]}
    drawn = {"before": earlier_texts, "after": texts[: len(earlier_texts)]}
    change: Quality = {
        when: {
            "word_accuracy": float(hits[when].mean()),
            "variety": ngrams.unique_ngrams(drawn[when])["unique_3grams"] / 100,
        }
        for when in ("before", "after")
    }
    # McNemar's test, at 95%: only the words that one model restores and the other does not are evidence.
    gained = int(np.sum(hits["after"] & ~hits["before"]))
    lost = int(np.sum(hits["before"] & ~hits["after"]))
    return change | {"beyond_chance": abs(gained - lost) > 1.96 * math.sqrt(gained + lost)}


def next_step(quality: Mapping[str, Any], model: Model, run: Run, training: Split) -> str | None:
    """What is most worth doing next, as a key of `summary_text.NEXT_STEPS`: the first rule of thumb that applies."""
    if model.config.gan.reward_weight:  # It was trained for the user's own reward, of which these metrics say nothing.
        return None
    vocabulary = model.vocabulary
    is_pretrained = model.settings.is_pretrained
    has_own_words = quality["unit"] == "word" and not is_pretrained
    unknown = quality["unknown_share"] or 0
    first_try = quality["word_accuracy"] or 0
    beats_baseline = first_try > (quality["baseline_word_accuracy"] or 0)
    passes, is_improving = _progress(run, training)
    few_passes, enough_passes = _PRETRAINED_PASSES if is_pretrained else _PASSES
    train_longer = "more_time" if _ran_out_of_time(run) else "train_longer"

    if model.causal_only:
        return "train_mle"
    if "mle" not in run.stages():  # The advice is about that stage, which was another run's.
        return None
    if has_own_words and unknown > _MOSTLY_UNKNOWN:
        return "characters"
    if is_improving and passes < few_passes:
        return train_longer
    if has_own_words and unknown > _OFTEN_UNKNOWN and len(vocabulary) >= model.config.data.vocabulary_limit:
        return "larger_vocabulary"
    if (quality["copied_share"] or 0) > _OFTEN_COPIED:
        return "add_text"
    if has_own_words and training.num_tokens < _FEW_TOKENS and first_try < _PREDICTABLE:
        return "pretrained"
    if is_improving and (not beats_baseline or passes < enough_passes):
        return train_longer
    return "add_text"


def _ran_out_of_time(run: Run) -> bool:
    checkpoint = run.checkpoint_header("mle")
    return checkpoint is not None and checkpoint.state.ended == "time"


def _progress(run: Run, training: Split) -> tuple[float, bool]:
    """About how often the mle stage went through the text, and whether its last validation was its best."""
    checks = [entry for entry in run.metrics() if entry["stage"] == "mle" and entry.get("valid_perplexity")]
    if not checks:
        return 0.0, True
    settings = run.model_header("mle").config.training
    windows = np.ceil(training.lengths / settled(settings.sequence_length)).sum()
    passes = checks[-1]["step"] * settled(settings.batch_size) / windows
    return passes, checks[-1]["valid_perplexity"] <= min(entry["valid_perplexity"] for entry in checks)

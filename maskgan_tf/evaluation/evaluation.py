"""One evaluation: the measures that its options ask for, gathered in the object that `bin/evaluate --json` prints."""

import functools
import logging
from pathlib import Path

import numpy as np

from maskgan_tf.data.corpus import Split
from maskgan_tf.evaluation import handing_on, inputs, measures, ngrams, samples, summary, word_accuracy
from maskgan_tf.evaluation.likelihood import LikelihoodScorer
from maskgan_tf.evaluation.measures import Judge, Result
from maskgan_tf.evaluation.options import Options
from maskgan_tf.evaluation.samples import Ids
from maskgan_tf.evaluation.word_accuracy import HiddenWord
from maskgan_tf.inference.infiller import Infiller

log = logging.getLogger(__name__)

_GRID = [(layout, rate) for layout in ("random", "contiguous") for rate in (0.85, 0.5, 0.25)] + [("all", 0.0)]
_BASELINE = ("baseline_word_accuracy", "baseline_word_accuracy_in_five")
_SAMPLES = 1_000
_PRETRAINED_SAMPLES = 100
_REAL_TEXTS_FOR_REVERSE = 10_000


class Evaluation:
    def __init__(self, place: str | Path, stage: str | None, guidance: float, options: Options) -> None:
        """Opens the model and the text, and refuses what cannot work before anything slow is done."""
        if options.report:
            from maskgan_tf.evaluation import report

            report.check_path(Path(options.report).expanduser(), options.data_path)
        self._options = options
        self._guidance = guidance
        self._run = inputs.run_at(place)
        self._infiller = inputs.open_infiller(place, stage, options.sequence_length, guidance)
        self.model = self._infiller.model
        if options.per_label:
            handing_on.check(self._infiller)
        self._kind = f"guided {self.model.stage}" if guidance else self.model.stage
        self._name = f"{self.model.name}:{self._kind}"
        self._judge, self._judge_note = self._open_judge()
        self._split_name, self._split = inputs.text_to_score(self.model, self._run, options)
        self._wants_samples = bool(options.report or self._judge or options.samples or options.reverse)
        self._count = options.samples or (_PRETRAINED_SAMPLES if self.model.settings.is_pretrained else _SAMPLES)

    def results(self) -> Result:
        options = self._options
        results: Result = {
            "model": self._name,
            "stage": self.model.stage,
            "guidance": self._guidance,
            "split": self._split_name,
            "sequence_length": self._infiller.length,
        }
        results |= self._infilling()
        results |= self._summary()
        if options.bleu or options.report:
            mask = (options.mask_strategy, options.is_present_rate)
            results["infill_bleu"] = measures.infill_bleu(self._infiller, self._split, *mask, options.seed)
        if self._wants_samples:
            results |= self._samples()
        if options.per_label or (self.model.is_anonymized and self.model.fingerprints):
            measured = (options.per_label, options.seed, self._split, self._training)
            results["handing_on"] = handing_on.measure(self._infiller, *measured)
        if self._judge:
            results |= {"judge": f"{self._judge.model.name}:{self._judge.model.stage}", "judge_note": self._judge_note}
            results |= self._sweep(self._judge) if options.sweep() else {}
        return results

    def texts_for_reverse_score(self, count: int) -> tuple[list[Ids], list[Ids]]:
        """Samples for a language model to learn from, and real texts for it to predict."""
        drawn = samples.draw(self._infiller, count, self._options.temperature, self._options.seed + 1)
        real = samples.openings(self._split, self.model.vocabulary, self._infiller.length, _REAL_TEXTS_FOR_REVERSE)
        return drawn, real

    def write_report(self, path: Path, results: Result) -> None:
        from maskgan_tf.evaluation import report

        history = self._run.metrics() if self._run else []
        report.write(path.expanduser(), results, self._infiller, history, self._options.seed)
        log.info("Wrote %s.", path)

    def _open_judge(self) -> tuple[Judge | None, str]:
        """The named judge, and what to know about it. A report falls back on the run's own first model."""
        own_stages = [stage for stage in ("mle", "lm") if self._run and stage in self._run.stages()]
        if self._options.judge:
            place, stage = inputs.place_and_stage(self._options.judge)
        elif self._options.report and self._run and own_stages:
            place, stage = str(self._run.path), own_stages[0]
        else:
            return None, ""
        judge = inputs.open_infiller(place, stage)
        shares_tokens = judge.model.vocabulary.tokens == self.model.vocabulary.tokens
        if judge.length < self._infiller.length or (shares_tokens and judge.length != self._infiller.length):
            judge = inputs.open_infiller(place, stage, self._infiller.length)
        note = ""
        if self._run and Path(place).expanduser().resolve() == self._run.path.resolve():
            note = "It comes from this same run, so it favours that stage's samples. Give --judge=RUN for a fair one."
        elif not shares_tokens:
            note = "It reads the samples as text, in tokens of its own, and scores words that it lacks as unknown."
        if note:
            log.warning("The judge is %s:%s. %s", judge.model.name, judge.model.stage, note)
        return Judge(judge), note

    @functools.cached_property
    def _training(self) -> Split | None:
        return inputs.training_text(self.model, self._run, may_download=self._wants_samples)

    @functools.cached_property
    def _training_ids(self) -> np.ndarray | None:
        return samples.running_text(self._training, self.model.vocabulary) if self._training else None

    def _infilling(self) -> Result:
        options = self._options
        model = self.model
        carry = model.config.training.carry_state
        scorer = LikelihoodScorer(self._infiller.generator, model.vocabulary, self._infiller.length, carry)
        results = measures.infilling(scorer, self._split, options.mask_strategy, options.is_present_rate, options.seed)
        if options.grid or options.report:
            results["grid"] = [measures.infilling(scorer, self._split, *mask, options.seed) for mask in _GRID]
            results["lm_perplexity"] = results["grid"][-1]["infill_perplexity"]
        return results

    def _summary(self) -> Result:
        """The metrics of the plain lines. Those that need the training text come from the card, if it has them."""
        infiller = self._infiller
        gaps = word_accuracy.draw_gaps(self._split, infiller.tokenizer)
        guesses = word_accuracy.guess(infiller, gaps)
        quality = summary.accuracy(infiller, guesses) | self._baseline(gaps)
        stored = {} if self._guidance else summary.stored_quality(self.model.card)
        quality |= {name: stored.get(name) for name in (*summary.COPYING, "adversarial", "next_step")}
        lacks_labels = quality["has_labels"] and quality["most_copied_label"] is None
        is_incomplete = lacks_labels or None in (quality["copied_share"], quality["sampling_temperature"])
        if is_incomplete and self._run and self._training and self._training_ids is not None:
            quality |= summary.copied_share(infiller, self._training_ids, infiller.temperature)
            quality |= summary.most_copied_label(infiller, self._training_ids, infiller.temperature)
            quality["next_step"] = summary.next_step(quality, self.model, self._run, self._training)
        if not self.model.vocabulary.is_final:  # A pretrained model that has met no corpus.
            quality["next_step"] = "fine_tune"
        shown = word_accuracy.examples(infiller.tokenizer, gaps, guesses)
        return quality | {"examples": [example._asdict() for example in shown]}

    def _baseline(self, gaps: list[HiddenWord]) -> Result:
        """Training stored it for the validation text, or for the part that it had time for."""
        stored: Result = {}
        if self._run and not self._options.data_path and self._options.split == "valid":
            stored |= summary.stored_quality(self._run.card(self._run.model_header().metadata))
        if stored.get("hidden_words") != len(gaps) and self._training_ids is not None:
            return summary.baseline_accuracy(self._training_ids, self._infiller.tokenizer, gaps)
        return {name: stored.get(name) for name in _BASELINE}

    def _samples(self) -> Result:
        options = self._options
        infiller = self._infiller
        vocabulary = self.model.vocabulary
        texts = {
            "samples": samples.draw(infiller, self._count, options.temperature, options.seed),
            "real": samples.openings(self._split, vocabulary, infiller.length, self._count),
        }
        results = {name: measures.of_texts(its, infiller.tokenizer, self._judge) for name, its in texts.items()}
        held_out = [samples.words_of(record, vocabulary) for record in self._split.records()]
        results["samples"] |= ngrams.ngram_match(texts["samples"], held_out)
        if self._training_ids is None:
            log.warning("The training text is not at hand, so the share copied from it is left out.")
        else:
            for name, its in texts.items():
                results[name] |= ngrams.copied(its, self._training_ids)
        return {"temperature": options.temperature, **results}

    def _rivals(self) -> list[str]:
        if self._options.compare or self._run is None:
            return list(self._options.compare)
        stages = [stage for stage in ("mle", "gan") if stage in self._run.stages() and stage != self._kind]
        return [f"{self._run.path}:{stage}" for stage in stages]

    def _sweep(self, judge: Judge) -> Result:
        options = self._options
        real = samples.openings(self._split, self.model.vocabulary, self._infiller.length, self._count)
        lengths = [len(text) for text in real]

        def curve(name: str, infiller: Infiller) -> list[Result]:
            log.info("Sweeping the temperature of %s.", name)
            return measures.curve(infiller, judge, options.sweep(), self._count, options.seed, lengths)

        curves = {self._name: curve(self._name, self._infiller)}
        by_kind = {self._kind: curves[self._name]}
        for given in self._rivals():
            rival = inputs.open_infiller(*inputs.place_and_stage(str(given)), self._infiller.length)
            short_name = f"{rival.model.name}:{rival.model.stage}"
            name = str(given) if short_name in curves else short_name
            curves[name] = curve(name, rival)
            by_kind.setdefault(rival.model.stage, curves[name])

        challenger = self._kind if self._guidance else "gan"
        if not {challenger, "mle"} <= by_kind.keys():
            return {"curves": curves}
        point = by_kind[challenger][options.sweep().index(options.temperature)]
        return {"curves": curves, "verdict": measures.verdict(point, by_kind["mle"], challenger)}

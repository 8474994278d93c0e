"""How many hidden words the models restore."""

import collections
import random
import re
import statistics
import time
from collections.abc import Iterator

import numpy as np

import maskgan_tf
from benchmarks import cloze, models
from benchmarks.harness import Row, Work, percent, share_of, table
from benchmarks.models import DISTILBERT, MODERNBERT, XLM_ROBERTA
from maskgan_tf.store.run import Run

_MINUTES = 5
_CORPORA = ("Sonnets", "Banking77", "BLN600")
_WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)*")
_CONFIDENT = 0.3


def _cases(work: Work, corpus: str) -> tuple[list[cloze.Case], list[cloze.Case]]:
    lines = work.corpora.lines(corpus).test
    return cloze.cases(lines, 1, 1_000), cloze.cases(lines, 3, 200)


def _cell(work: Work, corpus: str, guesses: list[list[str]]) -> str:
    """`guesses` are for the cases of one word, and then for those of three."""
    one, three = _cases(work, corpus)
    shares = cloze.accuracy(one, guesses[: len(one)]), cloze.accuracy(three, guesses[len(one) :])
    return " / ".join(f"{100 * share:.1f}" for share in shares)


def _restored(work: Work, corpus: str, model: object, name: str) -> str:
    one, three = _cases(work, corpus)
    guesses = work.once(f"cloze-{corpus}-{name}", lambda: cloze.fills(maskgan_tf.Infiller.load(model), one + three))
    return _cell(work, corpus, guesses)


def _passes(run: Run, lines: list[str]) -> float:
    """How often training went through the lines."""
    infiller = maskgan_tf.Infiller.load(run.path)
    windows = sum(len(each.ids) // infiller.length + 1 for each in infiller.runtime.encode(lines))
    return run.metrics()[-1]["step"] * infiller.model.config.training.batch_size / windows


@table(minutes=38)
def hidden_words(work: Work) -> Iterator[Row]:
    """The percentage of words that are restored in held-out lines, where one is hidden (1,000 cases) / where three
    adjacent ones are (200 cases). Ours has `--max_minutes=5` for the whole command. The peer has five minutes for its
    steps alone: it fine-tunes all weights in PyTorch, in the same precision, and fills the surest blank first. Each
    side ran once, so two points are noise, and more for three words. Famous texts may be in any model's pretraining."""
    for corpus in _CORPORA:
        lines = work.corpora.lines(corpus).train
        ours = models.on_lines(work, corpus, MODERNBERT, f"--max_minutes={_MINUTES}")
        texts = [case.text for cases in _cases(work, corpus) for case in cases]
        peer = work.peer("masked.fine_tuned", MODERNBERT, lines, 60 * _MINUTES, texts)
        our_pieces = _passes(Run(ours.path), lines) * peer["pieces_in_a_pass"]
        yield {
            "Corpus": f"{corpus}, {len(lines):,} lines",
            "ModernBERT, untrained": _restored(work, corpus, f"hf://{MODERNBERT}", "untrained"),
            "Ours, from ModernBERT": _restored(work, corpus, ours.path, "trained"),
            "Fine-tuned in `transformers`": _cell(work, corpus, peer["fills"]),
            "Thousands of pieces trained on, ours / theirs": f"{our_pieces / 1e3:.0f} / {peer['pieces'] / 1e3:.0f}",
            "Our minutes": ours.cost.minutes,
            "Our peak memory, GB": f"{ours.cost.peak_gb:.1f}",
        }


@table(minutes=13)
def smaller_models(work: Work) -> Iterator[Row]:
    """The same cases, with default settings and no limit on the time. The speed is that of filling one blank in
    each of 256 lines, once the model is ready."""
    for start, name in ((DISTILBERT, "From DistilBERT"), (None, "The LSTM")):
        for corpus in _CORPORA[:2]:
            trained = models.on_lines(work, corpus, start)
            yield {
                "Model": f"{name}, {corpus}",
                "Restored": _restored(work, corpus, trained.path, trained.path.name),
                "Minutes to train": trained.cost.minutes,
                "Peak memory, GB": f"{trained.cost.peak_gb:.1f}",
                "Lines a second": f"{_lines_a_second(trained.path, _cases(work, corpus)[0][:256]):,.0f}",
            }


def _lines_a_second(model: object, cases: list[cloze.Case]) -> float:
    infiller = maskgan_tf.Infiller.load(model)
    cloze.fills(infiller, cases[:8])
    began = time.perf_counter()
    cloze.fills(infiller, cases)
    return len(cases) / (time.perf_counter() - began)


def _pattern(word: str) -> str:
    return word[:2] + "?" * (len(word) - 3) + word[-1]


@table(minutes=5)
def damaged_words(work: Work) -> Iterator[Row]:
    """Each word of the sonnets' held-out lines is hidden in turn, or for a pattern each of four or more letters. A
    pattern gives its length, its first two letters and its last. The models have `--min_count=1 --stages=mle`. The
    control is the commonest word of the training lines that fits."""
    lines = work.corpora.lines("Sonnets")
    words = [(line, word) for line in lines.test for word in _WORD.finditer(line) if word[0].isalpha()]
    long_words = [(line, word) for line, word in words if len(word[0]) > 3]
    counts = collections.Counter(word for word in _WORD.findall("\n".join(lines.train).lower()) if word.isalpha())
    clues = (
        ("a pattern", long_words, _pattern, (None, DISTILBERT)),
        ("the first letter", words, lambda word: f"{word[0]}*", (None,)),
        ("nothing", words, lambda _: "*", (None,)),
    )
    for clue, hidden, pattern_of, starts in clues:
        commonest = {pattern_of(word): word for word, _ in reversed(counts.most_common())}
        answers = [word[0].lower() for _, word in hidden]
        texts = [f"{line[: word.start()]}<w:{pattern_of(word[0])}>{line[word.end() :]}" for line, word in hidden]
        for start in starts:
            trained = models.on_lines(work, "Sonnets", start, "--min_count=1", "--stages=mle")
            results = maskgan_tf.Infiller.load(trained.path).results(texts)
            guesses = [
                (result.fills[0].probability, result.fills[0].blanks[0].lower() == answer)
                for result, answer in zip(results, answers, strict=True)
                if result.fills
            ]
            confident = [guess for guess in guesses if guess[0] >= _CONFIDENT]
            claimed, right = map(statistics.fmean, zip(*confident, strict=True))
            yield {
                "Model, and what is given": f"{'From DistilBERT' if start else 'The LSTM'}, {clue}",
                "Restored": percent(sum(is_right for _, is_right in guesses) / len(hidden)),
                "The control": percent(share_of(commonest.get(pattern_of(each)) == each for each in answers)),
                "Fills of 30% or more": f"{len(confident):,}",
                "Their mean probability": percent(claimed, 0),
                "Of them right": percent(right, 0),
            }


@table(minutes=6)
def words_of_pieces(work: Work) -> Iterator[Row]:
    """XLM-RoBERTa restores 100 words of Baudelaire from such a pattern, with no training. About half are several
    pieces long. The peer is a plain beam search, which accepts any cut into pieces."""
    rng = random.Random(0)
    lines = [" ".join(line.split()) for line in work.corpora.poems()]
    cases = []
    for line in rng.sample(lines, len(lines)):
        words = [word for word in re.finditer(r"(?<= )[^\W\d_]{4,}(?=[ ,.;:!?]|$)", line) if word[0][0].islower()]
        if 6 <= len(line.split()) <= 30 and words and len(cases) < 100:
            word = rng.choice(words)
            cases.append((line[: word.start()], word[0], line[word.end() :]))
    answers = np.array([word for _, word, _ in cases])

    infiller = maskgan_tf.Infiller.load(f"hf://{XLM_ROBERTA}")
    began = time.perf_counter()
    results = infiller.results([f"{left}<w:{_pattern(word)}>{right}" for left, word, right in cases])
    ours = {"words": [each.fills[0].blanks[0] if each.fills else "" for each in results]}
    ours["seconds"] = time.perf_counter() - began
    peer = work.peer("masked.restore", XLM_ROBERTA, [(left, _pattern(word), right) for left, word, right in cases])
    for name, found in (("Ours", ours), ("`transformers`", peer)):
        yield {"": name, "Right": str(np.sum(answers == found["words"])), "Seconds": f"{found['seconds']:.0f}"}

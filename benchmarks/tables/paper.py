"""The paper's experiments, beside the figures that it reports."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import maskgan_tf
from benchmarks import cloze, models
from benchmarks.harness import Row, Work, percent, share_of, table
from benchmarks.models import DISTILBERT
from maskgan_tf.text import prose

_JUDGES = {
    "ptb": ("--lm_steps=3000", "--rnn_size=192", "--gen_keep_prob=0.9", "--learning_rate=0.005"),
    "imdb": ("--lm_steps=1500",),
}
_SAMPLES = 2_000
_TEMPERATURES = (0.85, 0.9, 0.95, 1, 1.05)
_REVIEWS = 512


def _evaluated(work: Work, run: Path, stage: str, **options: Any) -> dict[str, Any]:
    name = "-".join(["evaluate", run.name, stage, *options])
    return work.once(name, lambda: maskgan_tf.evaluate(run, stage, **options))


@table(minutes=53)
def perplexity(work: Work) -> Iterator[Row]:
    """Infill perplexity, with half of the tokens hidden at random in windows of 20. Lower is better. The minutes are
    for all of a recipe's stages. Our IMDB has a vocabulary of 10,000, where the paper used every word and windows of
    40, so the paper's task is harder."""
    recipes = (
        ("ptb.flags", models.recipe(work, "ptb"), "55.3"),
        ("ptb_best.flags", models.recipe(work, "ptb", "-best", "--flagfile=ptb_best.flags"), "55.3"),
        ("imdb.flags", models.recipe(work, "imdb"), "87.1"),
    )
    for name, trained, in_paper in recipes:
        yield {
            "Recipe, after `mle`": f"`{name}`",
            "Minutes": trained.cost.minutes,
            "Validation": f"{_evaluated(work, trained.path, 'mle')['infill_perplexity']:.1f}",
            "Test": f"{_evaluated(work, trained.path, 'mle', split='test')['infill_perplexity']:.1f}",
            "The paper, validation": in_paper,
        }


@table(minutes=12)
def masks(work: Work) -> Iterator[Row]:
    """The validation perplexity of `ptb.flags` after `mle`, with its top-1 accuracy. The paper does not state its
    layout of blanks, so its figures and ours may not measure the same thing. With all hidden, the paper's language
    model scores 78."""
    grid = _evaluated(work, models.recipe(work, "ptb").path, "mle", grid=True)["grid"]
    for title, strategies in (("Scattered", ("random", "all")), ("One span", ("contiguous",))):
        yield {"Blanks": title} | {
            f"{percent(1 - each['is_present_rate'], 0)} hidden": (
                f"{each['infill_perplexity']:.1f}, {percent(each['top1_accuracy'])}"
            )
            for each in grid
            if each["mask_strategy"] in strategies
        }


def _sample_cells(texts: dict[str, float]) -> Row:
    return {
        "Judge perplexity": f"{texts['judge_perplexity']:.1f}",
        "Unique 2-, 3-, 4-grams, %": ", ".join(f"{texts[f'unique_{n}grams']:.1f}" for n in (2, 3, 4)),
    }


def _sharpening(work: Work, data_set: str, in_paper: dict[str, str]) -> Iterator[Row]:
    start = models.recipe(work, data_set).path
    judge = models.recipe(work, data_set, "-judge", "--stages=lm", "--seed=1", *_JUDGES[data_set]).path
    sharpen = ("--flagfile=sharpen.flags", f"--init_from={start}")
    judged = {"judge": judge, "samples": _SAMPLES}
    against_mle = judged | {"temperatures": _TEMPERATURES, "compare": [f"{start}:mle"]}
    sharp = models.recipe(work, data_set, "-sharp", *sharpen).path
    control = models.recipe(work, data_set, "-control", *sharpen, "--shuffle_rewards").path
    results = {
        "MaskMLE": _evaluated(work, start, "mle", **judged),
        "MaskGAN, by default": _evaluated(work, start, "gan", **judged),
        "MaskGAN, `sharpen.flags`": _evaluated(work, sharp, "gan", **against_mle),
        "The same, `--shuffle_rewards`": _evaluated(work, control, "gan", **judged),
        "`--guidance=1.5`": _evaluated(work, start, "dis", guidance=1.5, **against_mle),
    }
    yield {"Samples": "Real text"} | _sample_cells(results["MaskMLE"]["real"])
    for name, result in results.items():
        ratio = result.get("verdict", {}).get("ratio")
        yield {
            "Samples": name,
            **_sample_cells(result["samples"]),
            "Infill perplexity": f"{result['infill_perplexity']:.1f}",
            "Ratio to temperature": f"{ratio:.2f}" if ratio else "",
            "The paper": in_paper.get(name, ""),
        }


@table(minutes=18)
def ptb_samples(work: Work) -> Iterator[Row]:
    """Penn Treebank: 2,000 samples of 20 tokens at temperature 1. The judge is a language model that was trained apart.
    The ratio is its perplexity over that of MaskMLE at whichever temperature is as varied, and sampling alone moves it
    by several hundredths. The paper's figures are unique n-grams."""
    return _sharpening(work, "ptb", {"MaskMLE": "43.6, 77.4, 92.6", "MaskGAN, `sharpen.flags`": "38.2, 70.7, 88.2"})


@table(minutes=18)
def imdb_samples(work: Work) -> Iterator[Row]:
    """The same for IMDB. The paper's figures are perplexities under its own judge."""
    return _sharpening(work, "imdb", {"MaskMLE": "273.1", "MaskGAN, `sharpen.flags`": "108.3"})


@table(minutes=13)
def reviews(work: Work) -> Iterator[Row]:
    """The first 20 words of 512 test reviews of IMDB have three of them hidden; or a run of one to four, written as
    `<m:1-4>`, where a fixed length would be right in 25%. The peer fills the surest blank first."""
    rng = random.Random(0)
    openings = [words[:20] for review in work.corpora.test_reviews() if len(words := review.split()) > 20]
    openings = [words for words in openings if sum(map(str.isalpha, words)) > 10 and "_" not in "".join(words)]
    cases = []
    ranges = []
    for number, words in enumerate(openings[:_REVIEWS]):
        hidden = sorted(rng.sample([at for at, word in enumerate(words) if word.isalpha()], 3))
        text = " ".join(cloze.BLANK if at in hidden else word for at, word in enumerate(words))
        cases.append(cloze.Case(text, [words[at] for at in hidden]))
        first = rng.randrange(4, 12)
        size = 1 + number % 4
        ranges.append((" ".join([*words[:first], "<m:1-4>", *words[first + size :]]), size))

    infiller = maskgan_tf.Infiller.load(models.recipe(work, "imdb").path)
    fills = infiller.fill_many(text for text, _ in ranges)
    lengths = (len(prose.words(best.blanks[0])) == size for (best, *_), (_, size) in zip(fills, ranges, strict=True))
    yield {
        "Model": "`imdb.flags`",
        "Words restored": percent(cloze.accuracy(cases, cloze.fills(infiller, cases))),
        "Lengths right": percent(share_of(lengths), 0),
    }
    peer = work.peer("masked.as_it_comes", DISTILBERT, [case.text for case in cases])
    yield {"Model": "DistilBERT in `transformers`, untrained", "Words restored": percent(cloze.accuracy(cases, peer))}

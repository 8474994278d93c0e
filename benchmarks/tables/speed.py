"""Speed, beside the same job in PyTorch. These tables need an otherwise idle machine."""

import json
import statistics
import sys
from collections.abc import Iterator

import maskgan_tf
from benchmarks import cloze, timing
from benchmarks.harness import Row, Work, command, maskgan, percent, table
from benchmarks.models import DISTILGPT2, MODERNBERT

_ROUNDS = 3
_SENTENCES = 64
_ONE_LINE = "The acting was ___."
_PEERS_ONE_LINE = (
    f"from transformers import pipeline; print(pipeline('fill-mask', {MODERNBERT!r})('The acting was [MASK].')[0])"
)


def _race(job: str, rounds: list[tuple[float, float]], peer: str = "`transformers`") -> Row:
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return {"Job": job, "Ours, s": f"{ours:.3g}", f"{peer}, s": f"{theirs:.3g}", "Speed-up": f"{theirs / ours:.2f}"}


@table(minutes=6)
def speed(work: Work) -> Iterator[Row]:
    """Both sides have their default settings, and take turns. These are medians of three rounds, or of seven for the
    one line, which is timed from the start of the program. Other jobs are timed after a first call. The sentences
    have one blank each, and the peer's fill-mask pipeline takes them in batches of 16. The samples are raw draws."""

    def one_line() -> tuple[float, float]:
        ours = maskgan("infill", f"--model=hf://{MODERNBERT}", _ONE_LINE)
        return ours.seconds, command(work.peer_python, "-c", _PEERS_ONE_LINE).seconds

    one_line()  # It downloads the model.
    yield _race("`bin/infill` on one line, with ModernBERT", [one_line() for _ in range(7)])
    bare = statistics.median(command(sys.executable, "-c", "import tensorflow").seconds for _ in range(_ROUNDS))
    yield {"Job": "For comparison, a bare `import tensorflow`", "Ours, s": f"{bare:.3g}"}

    infiller = maskgan_tf.Infiller.load(f"hf://{MODERNBERT}")
    for corpus in ("Sonnets", "Banking77", "BLN600"):
        yield _sentences(work, infiller, corpus)

    writer = maskgan_tf.Infiller.load(f"hf://{DISTILGPT2}")
    rounds = [
        (
            timing.seconds(lambda: writer.sample(100, 20, temperature=1), rounds=1),
            work.peer("causal.sampling_seconds", DISTILGPT2, 100, 20, is_timed=True),
        )
        for _ in range(_ROUNDS)
    ]
    yield _race("100 samples of 20 tokens from DistilGPT-2", rounds)


def _sentences(work: Work, infiller: maskgan_tf.Infiller, corpus: str) -> Row:
    cases = cloze.cases(work.corpora.lines(corpus).test, 1, _SENTENCES)
    rounds = []
    for _ in range(_ROUNDS):
        peer = work.peer("masked.pipeline", MODERNBERT, [case.text for case in cases], is_timed=True)
        rounds.append((timing.seconds(lambda: cloze.fills(infiller, cases), rounds=1), peer["seconds"]))
    restored = (percent(cloze.accuracy(cases, each), 0) for each in (cloze.fills(infiller, cases), peer["fills"]))
    row = _race(f"{_SENTENCES} sentences of {corpus}, with ModernBERT", rounds)
    return row | {"Words restored, ours / theirs": " / ".join(restored)}


@table(minutes=4)
def steps(work: Work) -> Iterator[Row]:
    """`bin/benchmark` times the real training steps, with their input pipeline, in turns with the same model in
    PyTorch. It has the paper's sizes: two layers of width 650, 10,000 words, and windows of 20 tokens in which ten are
    hidden. The `mle` step has a batch of 20. The `gan` step has one of 128, and updates the discriminator twice and the
    generator once. The figures are from two rounds, and the peer has the same precision."""
    from maskgan_tf.training.runtime.hardware import has_fast_bfloat16

    def one_round(precision: str) -> tuple[dict, dict]:
        printed = work.path("texts/steps.json")
        maskgan("benchmark", "--json", "--sizes=paper", f"--precision={precision}", output=printed)
        return json.loads(printed.read_text("utf-8")), work.peer("paper.step_seconds", precision, is_timed=True)

    for precision in ["float32", *["bfloat16"] * has_fast_bfloat16()]:
        rounds = [one_round(precision) for _ in range(2)]
        for stage in ("mle", "gan"):
            row = _race(f"`{stage}` in {precision}", [(ours[stage], peer[stage]) for ours, peer in rounds], "PyTorch")
            yield row | {"Our peak memory, GB": f"{rounds[0][0]['paper'][stage]['peak_gb']:.1f}"}

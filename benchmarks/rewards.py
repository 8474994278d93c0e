"""Training towards a rule, against the best temperature of the starting model; and what each network adds.

  .venv/bin/python benchmarks/rewards.py FOLDER molecules delaney_smiles.csv
  .venv/bin/python benchmarks/rewards.py FOLDER banking banking77_train.csv --variants=default,no_critic
  .venv/bin/python benchmarks/rewards.py FOLDER sentiment aclImdb.tar.gz

Each line counts the distinct successes among 1,000 texts from `Infiller`. Seeds share one starting model, which is
trained first unless FOLDER has it. `molecules` needs rdkit, and `sentiment` needs transformers and torch.
"""

import argparse
import csv
import functools
import json
import os
import random
import re
import runpy
import shutil
import tarfile
import time
from collections.abc import Callable
from pathlib import Path

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

import tensorflow as tf  # noqa: E402

from maskgan_tf import Config, Infiller, train  # noqa: E402
from maskgan_tf.evaluation.measures import Judge  # noqa: E402
from maskgan_tf.store.run import Run  # noqa: E402

TEXTS = 1_000
VARIANTS = {
    "default": {},
    "no_discriminator": {"dis_reward_weight": 0.0},
    "corrected_critic": {"baseline_method": "corrected_critic"},
    "critic_alone": {"baseline_method": "critic"},
    "no_anchor": {"kl_weight": 0.0},
}


class Task:
    """A corpus, a rule, and the texts that are counted."""

    start: dict[str, object]  # The starting model's settings.
    rewarded: dict[str, object] = {}
    temperatures: tuple[float, ...]

    def __init__(self, folder: Path, data: Path) -> None:
        self.folder = folder
        self.data = data

    def score(self, texts: list[str]) -> list[float]:
        """Above one half for a success."""
        raise NotImplementedError

    def draw(self, infiller: Infiller, temperature: float, seed: int) -> list[str]:
        return infiller.sample(TEXTS, temperature=temperature, seed=seed)

    def identity(self, text: str) -> str:
        return text

    def more_figures(self, texts: list[str], successes: list[str]) -> dict[str, float]:
        return {}

    def trained(self, name: str, **changes: object) -> Path:
        path = self.folder / name
        if not Run(path).has_trained():
            values = {"data_path": self.data, "base_directory": path, "stages": "lm,mle"} | self.start | changes
            train(Config().replace(**values), summarize=False)
        return path

    def measure(self, infiller: Infiller, temperature: float, seed: int) -> dict[str, object]:
        texts = self.draw(infiller, temperature, seed)
        successes = [text for text, score in zip(texts, self.score(texts), strict=True) if score > 0.5]
        counts = {"successes": len(successes), "distinct_successes": len(set(map(self.identity, successes)))}
        return counts | self.more_figures(texts, successes) | {"examples": successes[:3]}


class Molecules(Task):
    start = {"text_field": "SMILES", "token_pattern": r"Cl|Br|\[[^]]+\]"}
    temperatures = (0.4, 0.5, 0.6, 0.8, 1.0, 1.2)

    def __init__(self, folder: Path, data: Path) -> None:
        super().__init__(folder, data)
        os.environ["MOLECULES"] = str(data)
        self._example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "molecules.py"))

    def score(self, texts: list[str]) -> list[float]:
        return self._example["score"](texts)

    def identity(self, text: str) -> str:
        chem = self._example["Chem"]
        return chem.MolToSmiles(chem.MolFromSmiles(text))

    def more_figures(self, texts: list[str], successes: list[str]) -> dict[str, float]:
        """A plain chain is the cheap way to be large and valid, so the share with a ring shows what was lost."""
        return {"with_a_ring": sum("1" in text for text in successes) / max(len(successes), 1)}


class Banking(Task):
    """A question about a transfer. The judge is a second model, with another seed."""

    start = {"rnn_size": 128, "mle_steps": 1_500}
    temperatures = (0.6, 0.8, 1.0, 1.2)

    def score(self, texts: list[str]) -> list[float]:
        return [float("transfer" in text.lower() and text.endswith("?")) for text in texts]

    def more_figures(self, texts: list[str], successes: list[str]) -> dict[str, float]:
        return {
            "judge_perplexity_ratio": self._perplexity(texts) / self._real_perplexity,
            "in_the_corpus": sum(text.lower() in self._corpus for text in successes) / max(len(successes), 1),
        }

    @functools.cached_property
    def _corpus(self) -> set[str]:
        with self.data.open(encoding="utf-8", newline="") as file:
            return {row["text"].strip().lower() for row in csv.DictReader(file)}

    @functools.cached_property
    def _judge(self) -> Infiller:
        return Infiller.load(self.trained("judge", stages="lm", lm_steps=1_000, seed=100))

    @functools.cached_property
    def _real_perplexity(self) -> float:
        """Of the held-out lines, as far as a sample can go."""
        records = Run(self.folder / "judge").split("valid").records()
        return self._of_ids([record.tolist() for record in records])

    def _perplexity(self, texts: list[str]) -> float:
        tokenizer = self._judge.tokenizer
        encoded = tokenizer.encode(tf.constant(texts))
        rows = tf.RaggedTensor.from_value_rowids(encoded.ids, encoded.row, len(texts)).to_list()
        return self._of_ids([[*row, tokenizer.end] for row in rows])

    def _of_ids(self, texts: list[list[int]]) -> float:
        judge = self._judge
        return Judge(judge).score([text[: judge.length] for text in texts], judge.tokenizer).perplexity


class Sentiment(Task):
    """The first 16 words of a test review, with 8 in a row hidden. The whole filled text must be judged positive."""

    start = {
        "data_set": "imdb",
        "vocab_size": 10_000,
        "rnn_size": 192,
        "gen_keep_prob": 1.0,
        "learning_rate": 0.004,
        "weight_decay": 0.04,
        "grad_clipping": 5.0,
        "is_present_rate": 0.6,
        "batch_size": 64,
        "sequence_length": 20,
        "stages": "mle",
        "mle_steps": 2_500,
    }
    # The classifier takes most of the time, so there are fewer texts than by default.
    rewarded = {"mask_strategy": "contiguous", "gan_steps": 100, "validate_every": 50}
    temperatures = (0.5, 1.0)

    @functools.cached_property
    def _classifier(self) -> Callable[..., list[dict]]:
        from transformers import pipeline

        return pipeline("sentiment-analysis", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")

    def score(self, texts: list[str]) -> list[float]:
        verdicts = self._classifier(texts, batch_size=16)
        return [each["score"] if each["label"] == "POSITIVE" else 1 - each["score"] for each in verdicts]

    @functools.cached_property
    def _with_blanks(self) -> list[str]:
        with tarfile.open(self.data) as archive:
            members = (each for each in archive if re.search(r"/test/(pos|neg)/.*txt", each.name))
            reviews = sorted(archive.extractfile(each).read().decode().replace("<br />", " ") for each in members)
        rng = random.Random(0)
        texts = []
        for review in rng.sample([each for each in reviews if "__" not in each], TEXTS):
            words = review.split()[:16]
            start = rng.randrange(9)
            texts.append(" ".join([*words[:start], "<m:8>", *words[start + 8 :]]))
        return texts

    def draw(self, infiller: Infiller, temperature: float, seed: int) -> list[str]:
        results = infiller.results(self._with_blanks, decode="sample", temperature=temperature, seed=seed)
        self._fills = [result.fills[0].blanks[0].lower().split() for result in results]
        return [result.fills[0].text for result in results]

    def more_figures(self, texts: list[str], successes: list[str]) -> dict[str, float]:
        grams = [tuple(words[at : at + 3]) for words in self._fills for at in range(len(words) - 2)]
        return {"unique_3grams_in_fills": len(set(grams)) / len(grams)}


TASKS = {"molecules": Molecules, "banking": Banking, "sentiment": Sentiment}


def show(**figures: object) -> None:
    rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded), flush=True)


def try_temperatures(task: Task, seeds: list[int]) -> None:
    infiller = Infiller.load(task.trained("start"))
    for temperature in task.temperatures:
        for seed in seeds:
            show(variant="start", temperature=temperature, seed=seed, **task.measure(infiller, temperature, seed))


def try_variant(task: Task, name: str, changes: dict[str, object], seed: int) -> None:
    folder = task.folder / f"{name}-{seed}"
    shutil.rmtree(folder, ignore_errors=True)
    values = {"init_from": task.trained("start"), "base_directory": folder, "seed": seed} | task.rewarded | changes
    began = time.monotonic()
    train(Config().replace(**values), reward_function=task.score, summarize=False)
    seconds = time.monotonic() - began
    kept_step = Run(folder).model_header().metadata["step"]
    figures = task.measure(Infiller.load(folder), 1.0, seed)
    show(variant=name, seed=seed, seconds=round(seconds), kept_step=kept_step, **figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--variants", default="start,default", help=f"Any of: start, {', '.join(VARIANTS)}.")
    parser.add_argument("--seeds", default="0,1,2")
    arguments = parser.parse_args()
    task = TASKS[arguments.task](arguments.folder / arguments.task, arguments.data)
    seeds = [int(seed) for seed in arguments.seeds.split(",")]
    for name in arguments.variants.split(","):
        if name == "start":
            try_temperatures(task, seeds)
            continue
        for seed in seeds:
            try_variant(task, name, VARIANTS[name], seed)


if __name__ == "__main__":
    main()

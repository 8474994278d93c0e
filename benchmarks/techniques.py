"""What each optional technique does in a short run on the demo corpus.

  .venv/bin/python benchmarks/techniques.py FOLDER

Samples are judged by a second `mle` model with another seed, 1,000 of them at temperature 1.
"""

import shutil
import sys
from pathlib import Path

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Config, evaluate, train  # noqa: E402

BASE = Config().replace(
    data_set="demo",
    vocab_size=1000,
    rnn_size=48,
    sequence_length=16,
    stages="mle",
    mle_steps=500,
    validate_every=9999,
    validation_tokens=9999,
    gen_keep_prob=1.0,
)
MLE = {
    "judge": {"seed": 1},
    "mle": {},
    "curriculum": {"curriculum_start": 4, "curriculum_window": 20},
    "mask schedule": {"is_present_rate": 0.85, "is_present_rate_decay": 0.15},
}
GAN = {
    "gan": {},
    "likelihood anchor": {"likelihood_weight": 0.3},
    "kl anchor": {"kl_weight": 0.3},
    "entropy bonus": {"entropy_weight": 0.05},
    "seqgan": {
        "mask_strategy": "all",
        "discriminator": "pooled_cnn",
        "reward": "monte_carlo",
        "baseline_method": "ema",
        "gan_steps": 25,
    },
}
UNGUARDED = {
    "stages": "gan",
    "gan_steps": 80,
    "gan_learning_rate": 1e-3,
    "dis_learning_rate": 3e-3,
    "guard_perplexity_ratio": 1e6,
    "guard_diversity_drop": 100,
}


def main() -> None:
    folder = Path(sys.argv[1])
    for name, settings in (MLE | GAN).items():
        if name in GAN:
            shutil.copytree(folder / "mle", folder / name)
        run = train(BASE.replace(base_directory=folder / name, **(UNGUARDED if name in GAN else {}) | settings))
        if name == "judge":
            continue
        results = evaluate(run, judge=folder / "judge")
        print(
            f"{name:18} infill perplexity {results['infill_perplexity']:.1f}",
            f"judge {results['samples']['judge_perplexity']:.1f}",
            f"unique 4-grams {results['samples']['unique_4grams']:.1f}%",
            flush=True,
        )


if __name__ == "__main__":
    main()

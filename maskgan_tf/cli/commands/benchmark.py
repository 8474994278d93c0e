"""Times the real training steps, at the paper's sizes and at the default recipe's.

Run it on a quiet machine. Any flag of `train` changes the sizes, such as --batch_size=64.
"""

import logging
from typing import Any

from maskgan_tf.cli import console, flag_files
from maskgan_tf.cli.flags import Flags
from maskgan_tf.config import Config

log = logging.getLogger(__name__)

# `paper` is the model and the steps of benchmarks/peers/paper.py, which carries no state.
_SIZES = {
    "recipe": ["--flagfile=imdb.flags", "--nocarry_state"],
    "paper": ["--flagfile=ptb_paper.flags", "--mask_strategy=contiguous", "--is_present_rate=0.5", "--nocarry_state"],
}
_REPEATS = {"recipe": {"mle": 21, "gan": 7}, "paper": {"mle": 15, "gan": 3}}


def define(flags: Flags) -> None:
    flags.add(
        "sizes", tuple, tuple(_SIZES), "The sizes to time: those of imdb.flags, or the paper's.", choices=tuple(_SIZES)
    )
    flags.add("steps", tuple, ("mle", "gan"), "The stages whose steps to time.", choices=("mle", "gan"))
    flags.add("repeats", int, None, "Timed steps of each kind (auto: 3 to 21).", low=1)
    flags.add_json()
    flags.add_hidden_config()


def config_of(size: str, changes: dict[str, Any]) -> Config:
    flags = Flags()
    flags.add_hidden_config()
    flags.parse([argument.replace("flagfile=", f"flagfile={flag_files.BUNDLED}/") for argument in _SIZES[size]])
    return Config().replace(**flags.given() | changes)


def run(flags: Flags) -> None:
    configs = {size: config_of(size, flags.given(Config.fields())) for size in _SIZES if size in flags["sizes"]}
    console.load_tensorflow()
    from maskgan_tf.training import benchmark
    from maskgan_tf.training.runtime import hardware

    hardware.keep_freed_memory()
    results: dict[str, Any] = {}
    table = [["sizes", "step", "precision", "seconds", "first step, s", "peak GB so far"]]
    for size, config in configs.items():
        precision = hardware.compute_for(config).dtype
        results[size] = {"precision": precision, "matmul_gflops": benchmark.matmul_gflops(precision)}
        for stage in flags["steps"]:
            log.info("Timing the %s step at the %s's sizes.", stage, size)
            row = benchmark.measure(config, stage, flags["repeats"] or _REPEATS[size][stage])
            row["peak_gb"] = benchmark.peak_gigabytes()
            results[size][stage] = row
            cells = (f"{row['seconds']:.3f}", f"{row['first_step']:.1f}", f"{row['peak_gb']:.2f}")
            table.append([size, stage, precision, *cells])
    if flags["json"]:
        headline = results[list(configs)[-1]]
        console.print_json({stage: headline[stage]["seconds"] for stage in flags["steps"]} | results)
    else:
        console.print_table(table)

"""A hyperparameter search on Optuna. Any number of workers share a study through its folder."""

import contextlib
import json
import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.distributions import BaseDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from maskgan_tf import files
from maskgan_tf.config import Config
from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)

Report = Callable[[int, float], None]
Attempt = Callable[["Sweep", Config, Report], float]

_INTERRUPTED = "interrupted"
_HOPELESS = 10  # This many failures with no success mean that the set-up is wrong, not the trials.


def train_trial(sweep: "Sweep", config: Config, report: Report) -> float:
    """Trains, reporting the last stage's validations. Returns the objective of the model that it keeps."""
    from maskgan_tf.run import Run
    from maskgan_tf.training.stages import train

    last = next(stage for stage in ("gan", "mle", "lm") if stage in config.training.stages)

    def listen(stage: str, progress: float, measured: dict[str, float]) -> None:
        if stage == last and progress < 1 and sweep.objective in measured:
            report(round(100 * progress), measured[sweep.objective])

    run = Run(train(config, listener=listen))
    kept = run.model().facts
    entry = next(e for e in run.metrics() if (e["stage"], e["step"]) == (kept["stage"], kept["step"]))
    if sweep.objective not in entry:
        raise UserError(f"--objective={sweep.objective} is not logged. Choose from: {', '.join(entry)}.")
    return entry[sweep.objective]


@dataclass(frozen=True)
class Sweep:
    """`base` holds the settings that `space` does not vary. `trials` counts over all workers and commands."""

    folder: Path
    base: Config
    space: dict[str, BaseDistribution]
    trials: int
    objective: str = "valid_perplexity"
    maximize: bool = False

    def _lock(self, name: str) -> filelock.BaseFileLock:
        """The system frees these locks when their holder dies, which is how a dead trial is known."""
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self.folder / "locks" / name)

    def study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        journal: Any = self._lock("journal")
        storage = JournalStorage(JournalFileBackend(str(self.folder / "journal.log"), journal))
        pruner = optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=30)
        plan = json.loads(json.dumps([self.base.replace(base_directory=None).values(), self.objective, self.maximize]))
        plan.append({name: optuna.distributions.distribution_to_json(range_) for name, range_ in self.space.items()})
        with self._lock("study"):
            direction: Any = "maximize" if self.maximize else "minimize"
            study = optuna.create_study(
                storage=storage, study_name="sweep", direction=direction, pruner=pruner, load_if_exists=True
            )
            if "plan" not in study.user_attrs:
                study.set_user_attr("plan", plan)
        before = study.user_attrs["plan"]
        changed = [name for name, value in before[0].items() if plan[0].get(name) != value]
        if changed or before[1:] != plan[1:]:
            what = f"--{changed[0]}" if changed else "space or objective"
            raise UserError(
                f"The study in {self.folder} has another {what}. Repeat its command, or choose a new --study."
            )
        return study

    def trial_folder(self, number: int) -> Path:
        return self.folder / "trials" / str(number)

    def work(self, most: int, attempt: Attempt = train_trial) -> int:
        """Runs up to `most` trials in this process, and returns how many it ran."""
        study = self.study()
        for done in range(most):
            with contextlib.ExitStack() as held:
                with self._lock("study"):
                    if not self._wants_more(study):
                        return done
                    # Seeded by the trial, so that workers do not repeat each other.
                    study.sampler = optuna.samplers.TPESampler(
                        seed=(self.base.training.seed + len(study.get_trials(False))) % 2**32
                    )
                    trial = study.ask(self.space)
                    held.enter_context(self._lock(f"trial-{trial.number}"))
                self._try(study, trial, attempt)
        return most

    def wants_more(self) -> bool:
        study = self.study()
        with self._lock("study"):
            return self._wants_more(study)

    def _wants_more(self, study: optuna.Study) -> bool:
        for trial in study.get_trials(False, [TrialState.RUNNING]):
            with contextlib.suppress(filelock.Timeout), self._lock(f"trial-{trial.number}").acquire(timeout=0):
                study.tell(trial.number, state=TrialState.FAIL)
                shutil.rmtree(self.trial_folder(trial.number), ignore_errors=True)
                if not trial.user_attrs.get("second_try"):  # Once only: the trial itself may be the killer.
                    study.set_user_attr(_INTERRUPTED, [*study.user_attrs.get(_INTERRUPTED, []), trial.number])
                    study.enqueue_trial(trial.params, {"second_try": True})
        counted = self.counted(study)
        hopeless = len(counted) >= _HOPELESS and all(trial.state == TrialState.FAIL for trial in counted)
        return len(counted) < self.trials and not hopeless

    def counted(self, study: optuna.Study) -> list[FrozenTrial]:
        interrupted = set(study.user_attrs.get(_INTERRUPTED, []))
        return [t for t in study.get_trials(False) if t.number not in interrupted and t.state != TrialState.WAITING]

    def _try(self, study: optuna.Study, trial: optuna.Trial, attempt: Attempt) -> None:
        def report(step: int, value: float) -> None:
            trial.report(value, step)
            if trial.should_prune():
                raise optuna.TrialPruned

        state: TrialState | None = TrialState.FAIL
        value, outcome = None, ""
        try:
            config = self.base.replace(**trial.params | {"base_directory": self.trial_folder(trial.number)})
            value, state = attempt(self, config, report), None
        except optuna.TrialPruned:
            state, outcome = TrialState.PRUNED, "pruned"
        except Exception as error:  # Whatever went wrong, it ends this trial and not the study.
            outcome = f"failed: {error}"
            trial.set_user_attr("error", str(error))
        with self._lock("study"):
            frozen = study.tell(trial, value, state)
            best = self.best(study)
            for path in (self.folder / "trials").glob("[0-9]*"):  # Only the best trial's weights are kept.
                if study.get_trials(False)[int(path.name)].state.is_finished() and not (
                    best and path.name == str(best.number)
                ):
                    shutil.rmtree(path, ignore_errors=True)
        self._record(frozen)
        settings = " ".join(f"--{k}={v:.4g}" if isinstance(v, float) else f"--{k}={v}" for k, v in trial.params.items())
        log.info("Trial %d, %s: %s", trial.number, settings, outcome or f"{self.objective} {value:.4g}")

    def _record(self, trial: FrozenTrial) -> None:
        import tensorflow as tf

        from maskgan_tf.training.summaries import write_hparams

        writer = tf.summary.create_file_writer(str(self.folder / "tensorboard" / str(trial.number)))
        with writer.as_default():
            write_hparams(trial.params | {"state": trial.state.name.lower()}, str(trial.number))
            values = trial.intermediate_values | ({100: trial.value} if trial.state == TrialState.COMPLETE else {})
            for percent, value in values.items():
                tf.summary.scalar(self.objective, value, step=percent)
        writer.close()

    def best(self, study: optuna.Study) -> FrozenTrial | None:
        return study.best_trial if study.get_trials(False, [TrialState.COMPLETE]) else None

    def publish(self, as_flags: Callable[[dict[str, Any]], str]) -> FrozenTrial:
        """Writes `best.flags` and copies the winner's run to `best/`. An earlier winner's is kept beside it."""
        study = self.study()
        with self._lock("study"):
            best = self.best(study)
            if best is None:
                errors = [trial.user_attrs["error"] for trial in study.trials if "error" in trial.user_attrs]
                raise UserError(f"No trial has finished. {errors[-1] if errors else ''}")
            defaults, values = Config().values(), self.base.replace(**best.params).values()
            chosen = {
                k: v
                for k, v in values.items()
                if (v != defaults[k] or k in best.params) and k not in ("base_directory", "stages")
            }
            files.write_text(self.folder / "best.flags", as_flags(chosen))
            published, target = study.user_attrs.get("published"), self.folder / "best"
            if published != best.number or not target.exists():
                scratch = shutil.copytree(self.trial_folder(best.number), self.folder / ".best", dirs_exist_ok=True)
                if target.exists():
                    target.rename(
                        next(p for n in range(1, 10_000) if not (p := target.with_name(f"earlier-best-{n}")).exists())
                    )
                Path(scratch).rename(target)
                study.set_user_attr("published", best.number)
        return best

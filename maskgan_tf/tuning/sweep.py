"""A hyperparameter search on Optuna. Any number of workers share a study through its folder."""

import contextlib
import itertools
import json
import logging
import os
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.distributions import IntDistribution, distribution_to_json
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from maskgan_tf import files
from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.objectives.function import TextFunction
from maskgan_tf.store import migrations
from maskgan_tf.store.run import Run
from maskgan_tf.training import resolver
from maskgan_tf.tuning import grid
from maskgan_tf.tuning.space import Space

log = logging.getLogger(__name__)

Report = Callable[[int, float], None]  # Takes the percentage done, and the objective so far.
Attempt = Callable[["Sweep", Config, Report], float]

_JOURNAL_OPENING = b'{"op_code"'
_ANY_SEED = IntDistribution(0, 2**31 - 1)
_HOPELESS = 10  # This many failures with no success mean that the set-up is wrong, not the trials.
_OUR_NAMES = ("best", "best.flags", "results.csv", "trials", "tensorboard", ".best")


def train_trial(sweep: "Sweep", config: Config, report: Report) -> float:
    """Trains, reporting the last stage's validations. Returns the objective of the model that it keeps."""
    from maskgan_tf.training.pipeline import train
    from maskgan_tf.training.stages import chosen_stages

    if config.training.lm_steps is None and resolver.start_name(config):  # A sweep names lm for a new model's sake.
        config = config.replace(lm_steps=0)
    ranked = [stage.name for stage in chosen_stages(config) if stage.trains_generator][-1:]

    def listen(stage: str, progress: float, measured: dict[str, float]) -> None:
        if stage in ranked and progress < 1 and sweep.objective in measured:
            report(round(100 * progress), measured[sweep.objective])

    entry = kept_metrics(Run(train(config, reward_function=sweep.reward_function, listener=listen, summarize=False)))
    if sweep.objective not in entry:
        raise UserError(f"--objective={sweep.objective} is not logged. Choose from: {', '.join(entry)}.")
    return entry[sweep.objective]


def kept_metrics(run: Run) -> dict[str, Any]:
    """What was logged at the step of the run's model."""
    kept = run.model_header().state
    return next(each for each in run.metrics() if (each["stage"], each["step"]) == (kept.stage, kept.step))


class _Journal(JournalFileBackend):
    """Optuna skips a last line that a crash cut short, but would append to it, which breaks the file for good."""

    def __init__(self, path: Path, lock: Any) -> None:
        super().__init__(str(path), lock)
        self._path = path
        self._file_lock = lock

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._file_lock:
            content = self._path.read_bytes()
            os.truncate(self._path, content.rfind(b"\n") + 1)
            super().append_logs(logs)


def _is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        return _JOURNAL_OPENING.startswith(file.read(len(_JOURNAL_OPENING)))


class Sweep:
    """Opens the study in `folder`, or begins it.

    Args:
        base: the settings that `space` does not vary. Those that it leaves out keep the study's values.
        trials: how many, over all workers and commands; None for a grid, which has one for each combination of `space`.
        reward_function: as for `train`.
    """

    def __init__(
        self,
        folder: Path,
        base: Config,
        space: Space,
        trials: int | None,
        objective: str = "valid_perplexity",
        maximize: bool = False,
        reward_function: str | None = None,
    ) -> None:
        self.folder = folder
        # A grid's seeds are no part of its plan, so that a later command can add more.
        self.space = space | {"seed": _ANY_SEED} if trials is None and "seed" in space else space
        self.grid = grid.combinations(space) if trials is None else []
        self.trials = trials or len(self.grid)
        self.reward_function = reward_function
        self.objective = objective
        self.maximize = maximize
        self._check_folder()
        self.base = self._agreed(base.replace(**resolver.given_values(base) | {"base_directory": None}))

    def _check_folder(self) -> None:
        journal = self.folder / "journal.log"
        others = [] if journal.exists() else [files.Output(self.folder / name, "--study") for name in _OUR_NAMES]
        files.check_outputs([files.Output(journal, "--study", _is_journal), *others])

    def _agreed(self, base: Config) -> Config:
        """Stores the plan of a new study. Of an old one, checks that this command asks for the same."""
        space = {name: distribution_to_json(choices) for name, choices in self.space.items()}
        search = [self.objective, self.maximize, space]
        if self.grid:
            search.append("grid")
        if self.reward_function:
            search.append(TextFunction.of(self.reward_function, "--reward_function").name_digest)
        study = self.study()
        with self._lock("study"):
            if "plan" not in study.user_attrs:
                study.set_user_attr("format_version", migrations.FORMAT)
                study.set_user_attr("plan", json.loads(json.dumps([base.values(), *search])))
        version = study.user_attrs.get("format_version", 1)
        values, *stored_search = study.user_attrs["plan"]
        stored = migrations.config(values, version, self.folder / "journal.log").values()
        given = base.given_values()
        changes = [f"--{name}={stored.get(name)}" for name, value in given.items() if stored.get(name) != value]
        if changes or stored_search != search:
            what = changes[0] if changes else "another space, objective or reward function"
            raise UserError(f"The study in {self.folder} has {what}. Repeat its command, or choose a new --study.")
        if version == 1 and len(self.counted(study)) < self.trials:
            log.warning(
                "An earlier release began this study, and held out other text: old and new trials compare roughly."
            )
        return base.replace(**{name: value for name, value in stored.items() if base.values().get(name) != value})

    def _lock(self, name: str) -> filelock.BaseFileLock:
        """The system frees these locks when their holder dies, which is how a dead trial is known."""
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self.folder / "locks" / name)

    def study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        storage = JournalStorage(_Journal(self.folder / "journal.log", self._lock("journal")))
        pruner = optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=30)
        direction = StudyDirection.MAXIMIZE if self.maximize else StudyDirection.MINIMIZE
        with self._lock("study"):
            return optuna.create_study(
                storage=storage, study_name="sweep", direction=direction, pruner=pruner, load_if_exists=True
            )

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
                    study.sampler = self._next_sampler(study)
                    trial = study.ask(self.space)
                    held.enter_context(self._lock(f"trial-{trial.number}"))
                self._try(study, trial, attempt)
        return most

    def _next_sampler(self, study: optuna.Study) -> optuna.samplers.BaseSampler:
        if self.grid:
            begun = [trial.params for trial in self.counted(study)]
            untried = next(each for each in self.grid if each not in begun)
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                return optuna.samplers.PartialFixedSampler(untried, optuna.samplers.RandomSampler())
        # Seeded by the trial, so that workers do not repeat each other.
        seed = self.base.training.seed + len(study.get_trials(deepcopy=False))
        return optuna.samplers.TPESampler(seed=seed % 2**32)

    def wants_more(self) -> bool:
        study = self.study()
        with self._lock("study"):
            return self._wants_more(study)

    def _wants_more(self, study: optuna.Study) -> bool:
        self._clear_killed(study)
        counted = self.counted(study)
        is_hopeless = len(counted) >= _HOPELESS and all(trial.state == TrialState.FAIL for trial in counted)
        return len(counted) < self.trials and not is_hopeless

    def _clear_killed(self, study: optuna.Study) -> None:
        for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            with contextlib.suppress(filelock.Timeout), self._lock(f"trial-{trial.number}").acquire(timeout=0):
                study.tell(trial.number, state=TrialState.FAIL)
                shutil.rmtree(self.trial_folder(trial.number), ignore_errors=True)

    def counted(self, study: optuna.Study) -> list[FrozenTrial]:
        """The trials that have begun, but for those that were killed, which failed with no error of their own."""
        begun = [trial for trial in study.get_trials(deepcopy=False) if trial.state != TrialState.WAITING]
        begun = [trial for trial in begun if not self.grid or trial.params in self.grid]
        return [trial for trial in begun if trial.state != TrialState.FAIL or "error" in trial.user_attrs]

    def _try(self, study: optuna.Study, trial: optuna.Trial, attempt: Attempt) -> None:
        def report(percent: int, value: float) -> None:
            trial.report(value, percent)
            if not self.grid and trial.should_prune():
                raise optuna.TrialPruned

        value = None
        state = None
        try:
            config = self.base.replace(**trial.params, base_directory=self.trial_folder(trial.number))
            value = attempt(self, config, report)
            outcome = f"{self.objective} {value:.4g}"
            if self.grid:
                trial.set_user_attr("metrics", kept_metrics(Run(self.trial_folder(trial.number))))
        except optuna.TrialPruned:
            state = TrialState.PRUNED
            outcome = "pruned"
        except Exception as error:  # Whatever went wrong, it ends this trial and not the study.
            state = TrialState.FAIL
            outcome = f"failed: {error}"
            trial.set_user_attr("error", str(error))
        with self._lock("study"):
            finished = study.tell(trial, value, state)
            if not self.grid:
                self._keep_best_weights_only(study)
        self._record(finished)
        log.info("Trial %d, %s: %s", trial.number, " ".join(itertools.starmap(_shown, trial.params.items())), outcome)

    def _keep_best_weights_only(self, study: optuna.Study) -> None:
        best = self.best(study)
        losers = {str(trial.number) for trial in study.get_trials(deepcopy=False) if trial.state.is_finished()}
        losers -= {str(best.number)} if best else set()
        for path in (self.folder / "trials").glob("*"):
            if path.name in losers:
                shutil.rmtree(path, ignore_errors=True)

    def _record(self, trial: FrozenTrial) -> None:
        import tensorflow as tf

        from maskgan_tf.training.runtime.logs import write_hparams

        folder = self.folder / "tensorboard" / str(trial.number)
        values = trial.intermediate_values | ({100: trial.value} if trial.state == TrialState.COMPLETE else {})
        writer = tf.summary.create_file_writer(str(folder))
        with writer.as_default():
            write_hparams(trial.params | {"state": trial.state.name.lower()}, folder)
            for percent, value in values.items():
                tf.summary.scalar(self.objective, value, step=percent)
        writer.close()

    def best(self, study: optuna.Study) -> FrozenTrial | None:
        return study.best_trial if study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]) else None

    def publish(self, as_flags: Callable[[dict[str, Any]], str]) -> FrozenTrial:
        """Writes `best.flags` and copies the winner's run to `best/`. An earlier winner's is kept beside it."""
        study = self.study()
        with self._lock("study"):
            best = self._best_or_error(study)
            is_new = study.user_attrs.get("published") != best.number
            if is_new or not (self.folder / "best").exists():
                self._copy_to_best(best.number)
            if is_new or not (self.folder / "best.flags").exists():  # Otherwise the user may have edited it.
                chosen = self.base.replace(**best.params).given_values()
                chosen.pop("stages", None)
                files.write_text(self.folder / "best.flags", as_flags(chosen))
            study.set_user_attr("published", best.number)
        return best

    def tabulate(self) -> list[grid.Row]:
        """Writes a grid's `results.csv`, and returns its rows."""
        study = self.study()
        with self._lock("study"):
            self._best_or_error(study)
            rows = grid.rows(self.counted(study), self.grid, self.objective)
            files.write_text(self.folder / "results.csv", grid.as_csv(rows))
        return rows

    def _best_or_error(self, study: optuna.Study) -> FrozenTrial:
        best = self.best(study)
        if best is None:
            errors = [trial.user_attrs["error"] for trial in study.trials if "error" in trial.user_attrs]
            raise UserError(f"No trial has finished. {errors[-1] if errors else ''}")
        return best

    def _copy_to_best(self, number: int) -> None:
        scratch = self.folder / ".best"
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.copytree(self.trial_folder(number), scratch)
        target = self.folder / "best"
        if target.exists():
            names = (self.folder / f"earlier-best-{n}" for n in itertools.count(1))
            earlier = next(path for path in names if not path.exists())
            target.rename(earlier)
            with contextlib.suppress(FileNotFoundError):
                (self.folder / "best.flags").rename(earlier / "best.flags")
        scratch.rename(target)


def _shown(name: str, value: object) -> str:
    return f"--{name}={value:.4g}" if isinstance(value, float) else f"--{name}={value}"

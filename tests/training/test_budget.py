"""`--max_minutes`, with the real loop on a simulated clock, and the plan for each stage."""

import threading
import types

import pytest

from maskgan_tf import Config
from maskgan_tf.cli.commands.benchmark import config_of
from maskgan_tf.store.snapshots import Header, StageState
from maskgan_tf.training import stages
from maskgan_tf.training.control.budget import Budget
from maskgan_tf.training.control.plan import Action, StageStatus, plan
from maskgan_tf.training.loop import StageLoop, TrainContext

STEPS = {"lm_steps": 100, "mle_steps": 2000, "dis_steps": 100, "gan_steps": 50}
COSTS = {"lm": (1, 1), "mle": (1, 1), "dis": (2, 2), "gan": (4, 5)}  # Of start-up and of a step, beside mle's.


class Machine:
    """Plays the trainer and the checkpointer. Its seconds are those of `mle`."""

    def __init__(self, step, start_up, check):
        self.step_seconds = step
        self.start_up = start_up
        self.check_seconds = check
        self.now = start_up
        self.steps = {}
        self.selection = types.SimpleNamespace(gives_up=lambda: False)

    def train(self, minutes, asked=False, config=None):
        config = (config or Config().replace(**STEPS)).replace(max_minutes=minutes, log_every=10**9)
        budget = Budget(config, stages.ALL, STEPS if asked else (), 0.0, timer=lambda: self.now)
        alone = types.SimpleNamespace(is_chief=False, agree=lambda values, anyone: (values, anyone))
        context = TrainContext(config, None, None, alone, budget, threading.Event())
        for self.stage in filter(budget.admits, stages.ALL):
            self.progress = 0
            loop = StageLoop(context, self, self, None, self.now)
            self.now += self.start_up * COSTS[self.stage.name][0]
            loop.run()
        return self

    def step(self, step, progress):
        assert progress >= self.progress
        self.progress = progress
        self.now += self.step_seconds * COSTS[self.stage.name][1]
        self.steps[self.stage.name] = step + 1
        return {"tokens": 1, "sequence_length": 1}

    def needs_start(self):
        return self.stage is stages.GAN

    def check(self, step):
        self.now += self.check_seconds * self.stage.trains_generator
        return {}

    measure_start = check

    def save_checkpoint(self, *_):
        pass


@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.parametrize("minutes", [1, 2, 5, 30])
@pytest.mark.parametrize("costs", [(1.0, 4, 1), (1.0, 12, 3), (2.0, 10, 5)], ids=["idle", "busy", "large"])
def test_the_stages_use_most_of_the_limit_and_keep_within_it(costs, minutes, asked):
    machine = Machine(*costs).train(minutes, asked)
    unavoidable = (9 * costs[1] + 4 * costs[2] + 9 * costs[0]) * asked  # Loading, and one step of each stage.
    assert 0.75 * 60 * minutes < machine.now <= max(60 * minutes, 1.25 * unavoidable)


@pytest.mark.parametrize("costs", [(0.1, 4, 1), (0.25, 10, 3)], ids=["one core", "one busy core"])
def test_six_minutes_of_the_imdb_recipe_train_a_maskgan(costs):
    machine = Machine(*costs).train(6, asked=True, config=config_of("recipe", {}))
    assert list(machine.steps) == ["lm", "mle", "dis", "gan"]
    assert min(machine.steps.values()) >= 10
    assert machine.steps["mle"] * costs[0] > 120
    assert machine.now < 340  # The rest is for the summary.


def test_a_slow_model_spends_its_five_minutes_on_filling_blanks():
    machine = Machine(step=1.5, start_up=10, check=3).train(5)
    assert list(machine.steps) == ["mle"]
    assert machine.steps["mle"] * 1.5 > 0.75 * 300
    assert machine.now < 275


@pytest.mark.parametrize("validate_every", [20, 1_000])
def test_the_last_check_is_within_the_limit_even_if_it_is_the_first(validate_every):
    config = Config().replace(**STEPS, validate_every=validate_every)
    assert 48 <= Machine(step=0.5, start_up=6, check=5).train(1, config=config).now <= 55


@pytest.mark.parametrize("minutes", [None, 60])
def test_with_time_to_spare_every_step_is_taken(minutes):
    assert Machine(0.05, 4, 1).train(minutes).steps == {name[:-6]: steps for name, steps in STEPS.items()}


def test_a_stage_that_was_named_runs_however_short_the_time_is():
    budget = Budget(Config().replace(**STEPS, max_minutes=1), stages.ALL, ["stages"], 0.0, timer=lambda: 100.0)
    assert all(map(budget.admits, stages.ALL))


def test_time_that_the_main_stage_leaves_goes_to_the_others():
    steps = Machine(0.04, 4, 0.5).train(3).steps
    assert steps["mle"] == 2000
    assert steps["gan"] > 10


def saved(step, ended=None, names=("weight",)):
    state = StageState(stage="mle", step=step, ended=ended, plan={"minutes": 5})
    return Header(names, Config().replace(mle_steps=100), state.to_json())


@pytest.mark.parametrize(
    ("status", "changes", "action"),
    [
        (StageStatus(), {}, Action.BEGIN),
        (StageStatus(saved(100), saved(100, "steps"), is_outdated=True), {}, Action.BEGIN),
        (StageStatus(None, saved(100, "steps", names=())), {}, Action.BEGIN),
        (StageStatus(saved(20), saved(40)), {}, Action.RESUME),
        (StageStatus(saved(100), saved(100, "steps")), {}, Action.DONE),
        (StageStatus(saved(100), saved(100, "steps")), {"mle_steps": 101}, Action.RESUME),
        (StageStatus(saved(20), saved(60, "validation")), {}, Action.DONE),
        (StageStatus(saved(20), saved(60, "time")), {"max_minutes": 5}, Action.DONE),
        (StageStatus(saved(20), saved(60, "time")), {"max_minutes": 6}, Action.RESUME),
        (StageStatus(None, saved(100, "steps")), {}, Action.REMAKE_MODEL),
        (StageStatus(saved(20)), {}, Action.RESUME),
        (StageStatus(saved(20), is_passed=True), {}, Action.DONE),
    ],
)
def test_the_plan(status, changes, action):
    assert plan(stages.MLE, status, Config().replace(mle_steps=100).replace(**changes)) is action

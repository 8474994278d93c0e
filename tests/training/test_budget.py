"""`--max_minutes`, on a simulated clock."""

from dataclasses import dataclass, field

import pytest

from maskgan_tf import Config
from maskgan_tf.training import stages
from maskgan_tf.training.control.budget import Budget, Pace

STEPS = {"lm_steps": 100, "mle_steps": 2000, "dis_steps": 100, "gan_steps": 50}


@dataclass
class Machine:
    """Plays the loop's part. Its costs are those of `mle`; other stages take `surprise` times their prediction."""

    step: float
    start_up: float
    check: float
    surprise: float = 1.0
    now: float = 0.0
    stepping: dict = field(default_factory=dict)
    steps: dict = field(default_factory=dict)

    def train(self, minutes, asked=False):
        config = Config().replace(batch_size=32, sequence_length=32, max_minutes=minutes, **STEPS)
        config = config if asked else Config(training=config.training)
        self.now = self.start_up
        budget = Budget(config, stages.ALL, 0.0, timer=lambda: self.now)
        for stage in filter(budget.admits, stages.ALL):
            self.run(stage, budget, config, 1.0 if stage is stages.MLE else self.surprise)
        self.now += budget.summary_seconds()
        return self

    def run(self, stage, budget, config, factor):
        pace = Pace(budget, stage, stage.steps(config), 0, 0.0)
        step = self.step * stage.step_cost(config) * factor
        seconds = self.start_up * stage.start_up_cost * factor
        while pace.progress < 1:
            before = pace.progress
            self.now += seconds
            pace.stepped(seconds)
            assert pace.progress >= before
            self.steps[stage.name] = self.steps.get(stage.name, 0) + 1
            self.stepping[stage.name] = self.stepping.get(stage.name, 0) + step
            seconds = step
            is_due = int(pace.progress * stage.checks) > int(before * stage.checks) and pace.may_check()
            if is_due or pace.progress >= 1:
                self.now += self.check
                pace.checked(self.check)


@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.parametrize("surprise", [0.7, 1.3])
@pytest.mark.parametrize("minutes", [1, 2, 5, 30])
@pytest.mark.parametrize("costs", [(1.0, 4, 1), (1.0, 12, 3), (2.0, 10, 5)], ids=["idle", "busy", "large"])
def test_training_ends_within_a_tenth_of_the_limit(costs, minutes, surprise, asked):
    machine = Machine(*costs, surprise).train(minutes, asked)
    assert machine.now == pytest.approx(60 * minutes, rel=0.1)


def test_a_slow_model_spends_its_five_minutes_on_filling_blanks():
    machine = Machine(step=1.5, start_up=10, check=3).train(5)
    assert list(machine.steps) == ["mle"]
    assert machine.stepping["mle"] > 0.8 * 300


@pytest.mark.parametrize("minutes", [None, 60])
def test_with_time_to_spare_every_step_is_taken(minutes):
    assert Machine(0.05, 4, 1).train(minutes).steps == {name[:-6]: steps for name, steps in STEPS.items()}


def test_stages_that_were_asked_for_shrink_together():
    steps = Machine(1.0, 4, 1).train(10, asked=True).steps
    assert steps["gan"] / 50 == pytest.approx(steps["mle"] / 2000, rel=0.3)


def test_time_that_the_main_stage_leaves_goes_to_the_others():
    steps = Machine(0.04, 4, 0.5).train(2.5).steps
    assert steps["mle"] == 2000
    assert steps["gan"] > 10

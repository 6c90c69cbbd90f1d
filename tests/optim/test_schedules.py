import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plantbench.callbacks.time_budget import plan_steps
from plantbench.optim import CosineSchedule, PlateauSchedule, StepSchedule


def sgd():
    return torch.optim.SGD([torch.zeros(1)], lr=1)


def learning_rate(schedule):
    return schedule.optimizer.param_groups[0]["lr"]


def rates(schedule, steps):
    seen = []
    for _ in range(steps):
        seen.append(learning_rate(schedule))
        schedule.optimizer.step()
        schedule.step()
    return seen


def plateau_rates(losses):
    schedule = PlateauSchedule(sgd())
    return [schedule.validated(loss) or learning_rate(schedule) for loss in losses]


def test_the_rate_halves_on_exactly_the_tenth_epoch_without_gain():
    assert plateau_rates([1.0] * 21) == [1] * 10 + [0.5] * 10 + [0.25]


@given(st.lists(st.integers(1, 30), max_size=80))
def test_the_plateau_rule_equals_torchs(losses):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=9, threshold=0)
    assert plateau_rates(losses) == [theirs.step(loss) or optimizer.param_groups[0]["lr"] for loss in losses]


def test_the_cosine_equals_torchs_after_its_warm_up_and_hold():
    ours = rates(CosineSchedule(sgd(), total_steps=20, hold=0.5, warmup_steps=4), 20)
    assert ours[:10] == [0.25, 0.5, 0.75] + [1] * 7
    assert ours[10:] == pytest.approx(rates(torch.optim.lr_scheduler.CosineAnnealingLR(sgd(), 10), 10))


@given(st.integers(0, 1000), st.sampled_from([0, 0.5, 0.8]), st.integers(0, 40))
def test_a_schedule_fitted_to_a_time_budget_is_replayed_by_its_steps(seed, hold, warmup):
    timed, seen, planned = CosineSchedule(sgd(), None, hold, warmup), [], None
    for step, seconds in enumerate(np.random.default_rng(seed).exponential(0.5, 1000).cumsum(), 1):
        seen += rates(timed, 1)
        planned = planned or plan_steps(timed, step, fitting=int(step * 60 / seconds))
        if seconds >= 60 or step == planned:
            break
    assert planned
    assert rates(CosineSchedule(sgd(), planned, hold, warmup), len(seen)) == seen


def test_the_papers_rate_falls_every_two_epochs():
    schedule = StepSchedule(sgd(), every_steps=4, factor=0.94)
    assert rates(schedule, 9) == pytest.approx([1] * 4 + [0.94] * 4 + [0.94**2])

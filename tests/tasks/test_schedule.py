import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plantbench.tasks.losses import classification_loss
from plantbench.tasks.schedule import Optim, Schedule


def plateau_rates(losses):
    schedule = Schedule(Optim(), 1, 1000, None)
    return [schedule.validated(loss) * 0 + schedule.rate() for loss in losses]


def test_the_rate_halves_on_exactly_the_tenth_epoch_without_gain():
    assert plateau_rates([1.0] * 21) == [1] * 10 + [0.5] * 10 + [0.25]


@given(st.lists(st.integers(1, 30), max_size=80))
def test_the_plateau_rule_equals_torchs(losses):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=9, threshold=0)
    assert plateau_rates(losses) == [theirs.step(loss) or optimizer.param_groups[0]["lr"] for loss in losses]


def rates(schedule, seconds):
    seen = []
    while not schedule.finished:
        seen.append(schedule.rate())
        schedule.advance(seconds[len(seen) - 1])
    return seen


@given(st.integers(0, 1000), st.sampled_from([0, 0.5, 0.8]), st.integers(0, 40))
def test_a_time_budget_is_kept_and_replayed_by_its_steps(seed, hold, warmup):
    seconds = np.random.default_rng(seed).exponential(0.5, 1000).cumsum()
    timed = Schedule(Optim(schedule="cosine", hold=hold, warmup_steps=warmup), 1, None, 60)
    seen = rates(timed, seconds)
    assert len(seen) == 1 or seconds[len(seen) - 2] < 60
    optim = Optim(schedule="cosine", hold=hold, warmup_steps=warmup, total_steps=timed.progress.planned_steps)
    assert rates(Schedule(optim, 1, len(seen), None), seconds) == seen


def test_the_papers_rate_falls_every_two_epochs():
    schedule = Schedule(Optim(schedule="step", factor=0.94), 2, 9, None)
    assert rates(schedule, range(9)) == pytest.approx([1] * 4 + [0.94] * 4 + [0.94**2])


@pytest.mark.parametrize(
    ("name", "value"), [("cumulative", -np.log(0.2) - np.log(0.7)), ("earth_mover", 0.8**2 + 0.3**2)]
)
def test_ordinal_losses_on_a_worked_example(name, value):
    logits = torch.tensor([[0.2, 0.5, 0.3], [0.2, 0.1, 0.7]]).log()
    near, far = classification_loss(name, 0, logits, torch.tensor([0, 0]))
    assert near == pytest.approx(value)
    assert far > near

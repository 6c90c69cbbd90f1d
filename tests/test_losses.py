import numpy as np
import pytest
import torch

from plantbench.losses import LOSSES


@pytest.mark.parametrize(
    ("name", "value"), [("cumulative", -np.log(0.2) - np.log(0.7)), ("earth_mover", 0.8**2 + 0.3**2)]
)
def test_ordinal_losses_on_a_worked_example(name, value):
    logits = torch.tensor([[0.2, 0.5, 0.3], [0.2, 0.1, 0.7]]).log()
    near, far = LOSSES[name]()(logits, torch.tensor([0, 0]))
    assert near == pytest.approx(value)
    assert far > near

import copy

import pytest
import torch
from torch import nn

from plantbench.hardware import Hardware
from plantbench.optim.optimizers import stock_optimizer


def muon(network, precision="32-true"):
    groups, hardware = [{"params": list(network.parameters())}], Hardware(torch.device("cpu"), precision)
    return stock_optimizer(groups, "muon", hardware, momentum=0.9, eps=1e-8, weight_decay=0.05)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_muon_equals_torchs_on_matrices_and_adamw_on_the_rest(precision):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(8, 24), nn.Tanh(), nn.Linear(24, 12))
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    matrices, biases = ([p for p in theirs.parameters() if p.ndim == n] for n in (2, 1))
    optimisers = [
        muon(ours, precision),
        torch.optim.Muon(matrices, weight_decay=0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(biases, betas=(0.9, 0.95), weight_decay=0),
    ]
    for _ in range(4):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = torch.randn_like(other)
            one.grad = other.grad.clone()
        for each in optimisers:
            each.step()
    for first, one, other in zip(start.parameters(), ours.parameters(), theirs.parameters(), strict=True):
        assert (one - other).norm() < (0.03 if first.ndim == 2 else 1e-3) * (other - first).norm()


def test_muon_moves_a_kernel_as_the_matrix_of_its_rows():
    torch.manual_seed(0)
    kernel, matrix = nn.Conv2d(6, 8, 3).to(memory_format=torch.channels_last), nn.Linear(54, 8)
    matrix.weight.data = kernel.weight.detach().flatten(1).clone()
    kernel.weight.grad = torch.randn_like(kernel.weight)
    matrix.weight.grad = kernel.weight.grad.flatten(1).clone()
    muon(kernel).step()
    muon(matrix).step()
    torch.testing.assert_close(kernel.weight.flatten(1), matrix.weight)

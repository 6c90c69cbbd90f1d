"""Parts from outside the package, written from docs/extending.md alone."""

import json
from pathlib import Path

import numpy as np
import torch
from lightning import Callback
from lightning.pytorch.loggers import Logger
from torch import nn

from plantbench.datamodules import SpeciesDataModule


class Focal(nn.Module):
    def __init__(self, gamma=2.0):
        super().__init__()
        self.gamma = gamma

    def forward(self, logits, labels):
        losses = nn.functional.cross_entropy(logits, labels, reduction="none")
        return ((1 - (-losses).exp()) ** self.gamma * losses).mean()


class SignDescent(torch.optim.Optimizer):
    def __init__(self, params, lr, scale=1.0):
        super().__init__(params, {"lr": lr, "scale": scale})

    def step(self, closure):
        loss = closure()
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.data -= group["lr"] * group["scale"] * parameter.grad.sign()
        return loss


class Halving(torch.optim.lr_scheduler.ExponentialLR):
    def __init__(self, optimizer, factor=0.5):
        super().__init__(optimizer, factor)


class Noise(Callback):
    """Disturbs the weights by numpy's and torch's global generators, and logs how often it has."""

    def __init__(self, size=0.01):
        self.size, self.calls = size, 0

    def on_train_batch_end(self, trainer, task, outputs, batch, batch_idx):
        weights = next(task.parameters()).data
        weights += self.size * np.random.random() * torch.randn_like(weights)
        self.calls += 1
        task.log("noise/calls", float(self.calls))

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]


class ShrinksAtTheEnd(Callback):
    def on_train_end(self, trainer, task):
        for parameter in task.parameters():
            parameter.data *= 0.5


class FailsInValidation(Callback):
    def on_validation_batch_end(self, *arguments):
        return 1 / 0


class RecordsLabels(Callback):
    """Appends each batch's labels to `labels-SPLIT.txt`."""

    def on_train_batch_end(self, trainer, task, outputs, batch, batch_idx):
        with Path("labels-train.txt").open("a") as file:
            print(batch.labels.tolist(), file=file)

    def on_validation_batch_end(self, trainer, task, outputs, batch, batch_idx):
        with Path("labels-val.txt").open("a") as file:
            print(batch.labels.tolist(), file=file)


class LogsAnImage(Callback):
    def on_train_end(self, trainer, task):
        trainer.logger.log_image("mine", [np.zeros((8, 8, 3), np.uint8)])


class JsonLines(Logger):
    name, version = "lines", 0

    def __init__(self, save_dir, file="log.jsonl"):
        super().__init__()
        self.path = Path(save_dir) / file

    def log_hyperparams(self, params):
        self.log_metrics({"seed": params["seed"]}, None)

    def log_metrics(self, metrics, step):
        with self.path.open("a") as file:
            print(json.dumps(metrics), file=file)


class Darkened(SpeciesDataModule):
    def __init__(self, root, factor=0.5, **settings):
        super().__init__(root, **settings)
        self.factor = factor

    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch._replace(color=(batch.color * self.factor).byte())

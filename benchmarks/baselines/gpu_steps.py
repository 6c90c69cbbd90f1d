"""A recipe's training on a GPU, through `plantbench.run` or in plain Lightning, measured by the same meter.

Plain Lightning gets the same network and the same loader, with bfloat16, channels last and fused AdamW.
"""

import json
import subprocess
import sys
import time
from statistics import mean
from typing import Any

import lightning
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import plantbench
from plantbench.batches import UNLABELLED
from plantbench.experiment.components import build_datamodule
from plantbench.experiment.composition import Command
from plantbench.experiment.folds import initial_network

WARM_UP, STEPS = 100, 700


class Meter:
    """Watches the optimiser's steps after the warm-up."""

    def __init__(self) -> None:
        self.steps, self.created = 0, time.perf_counter()
        self.figures: dict[str, float] = {}

    def __call__(self, *details: Any) -> None:
        self.steps += 1
        if self.steps == WARM_UP:
            query = ["nvidia-smi", "--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
            self.monitor = subprocess.Popen([*query, "-lms", "100"], stdout=subprocess.PIPE, text=True)
            torch.cuda.synchronize()
            self.start = time.perf_counter()
        elif self.steps == STEPS:
            torch.cuda.synchronize()
            seconds = time.perf_counter() - self.start
            self.monitor.terminate()
            self.figures = {
                "steps_per_second": (STEPS - WARM_UP) / seconds,
                "busy": mean(map(float, self.monitor.communicate()[0].split())),
                "megabytes": torch.cuda.max_memory_reserved() / 2**20,
                "start_seconds": self.start - self.created,
            }


class Plain(lightning.LightningModule):
    def __init__(self, network: Any, is_detector: bool, compiled: bool) -> None:
        super().__init__()
        self.network, self.is_detector = network.to(memory_format=torch.channels_last), is_detector
        if compiled:
            (network.backbone if is_detector else network).compile(mode="reduce-overhead")

    def training_step(self, batch: Any) -> Any:
        if self.is_detector:
            return sum(self.network(batch.inputs(), batch.targets).values())
        logits = self.network(batch.inputs()).flatten(0, -2)
        return torch.nn.functional.cross_entropy(logits, batch.labels.flatten(), ignore_index=UNLABELLED)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 5e-4, fused=True)


def main(side: str, task: str, root: str, out: str) -> dict[str, float]:
    overrides = [f"experiment={task}", f"data.root={root}", "model.pretrained=false", "cv=all", "cv.val_fraction=0"]
    settings, meter = Command.compose(overrides, None).settings, Meter()
    register_optimizer_step_post_hook(meter)
    if side in ("plantbench", "graphs"):
        plantbench.run(*overrides, f"cuda_graphs={side == 'graphs'}", f"trainer.max_steps={STEPS}", f"out={out}")
    else:
        data = build_datamodule(settings, settings.read_dataset(), 0)
        trainer = lightning.Trainer(max_steps=STEPS, precision="bf16-mixed", benchmark=True, barebones=True, devices=1)
        trainer.fit(Plain(initial_network(settings, data), task == "detection", side == "compiled"), data)
    return meter.figures | {"per_second": meter.figures["steps_per_second"] * settings.data.batch_size}


if __name__ == "__main__":
    print("\n" + json.dumps(main(*sys.argv[1:])))

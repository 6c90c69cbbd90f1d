"""The papers' networks and batches in plain Lightning: float32, reading image files. Prints seconds a step."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import lightning
import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.models.detection import fasterrcnn_resnet50_fpn

from plantbench import Run
from plantbench.models.classifiers import GarbougeCNN
from plantbench.tables.dataset import BOX

run, steps = Run(sys.argv[1]), int(sys.argv[2])
root, table, batch = Path(run.record["root"]), run.truth.table.dropna(subset="label"), run.config["data"]["batch_size"]
scratch = TemporaryDirectory()
examples: list[Any] = []

if run.task == "detection":
    network: Any = fasterrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=2, min_size=600, max_size=1024
    )
    network.backbone.body = timm.layers.freeze_batch_norm_2d(network.backbone.body)
    for name, parameter in network.backbone.body.named_parameters():
        parameter.requires_grad_(not name.startswith(("conv1", "layer1")))
    examples = list(table.groupby("image"))
else:
    network = timm.create_model("resnet50", num_classes=47) if run.task == "species" else GarbougeCNN(4, in_channels=4)
    for image, rows in list(table.groupby("image"))[:24]:  # crops are cut beforehand, outside the timing
        planes = [Image.open(root / name) for name in (image, *rows.get("depth", [])[:1])]
        for box in rows[BOX].to_numpy().tolist():
            examples.append(
                [
                    f"{scratch.name}/{len(examples)}-{n}.{'png' if len(planes) > 1 else 'jpg'}"
                    for n in range(len(planes))
                ]
            )
            for plane, path in zip(planes, examples[-1], strict=True):
                plane.crop(box).save(path)


def load(example: Any) -> Any:
    if run.task == "detection":
        boxes = torch.tensor(example[1][BOX].to_numpy(), dtype=torch.float32)
        return T.ToTensor()(Image.open(root / example[0])), {
            "boxes": boxes,
            "labels": torch.ones(len(boxes), dtype=torch.long),
        }
    if run.task == "species":
        return T.Compose([T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor()])(Image.open(example[0]))
    color, depth = (cv2.resize(cv2.imread(path, cv2.IMREAD_UNCHANGED), (64, 64)) for path in example)
    return (
        torch.from_numpy(np.dstack([color / np.float32(255), depth / np.float32(65535)]))
        .permute(2, 0, 1)
        .rot90(1, (1, 2))
    )


class Plain(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.network, self.ends = network, list[float]()

    def training_step(self, loaded: Any) -> Any:
        if run.task == "detection":
            return sum(self.network(*zip(*loaded, strict=True)).values())
        return torch.nn.functional.cross_entropy(self.network(torch.stack(loaded)), torch.arange(len(loaded)) % 4)

    def on_train_batch_end(self, *details: Any) -> None:
        self.ends.append(time.perf_counter())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 1e-9, momentum=0.9)


chosen: Any = [examples[n] for n in np.random.default_rng(0).integers(len(examples), size=steps * batch)]
trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(module := Plain(), DataLoader(chosen, batch, collate_fn=lambda batch: list(map(load, batch))))
print(json.dumps({"seconds": np.diff(module.ends).mean()}))

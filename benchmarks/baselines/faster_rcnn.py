"""torchvision's Faster R-CNN as its tutorial trains it: an ImageNet ResNet50, SGD and float32, for 10 minutes."""

import json
import math
import random
import sys
import time
from pathlib import Path

import pandas as pd
import timm
import torch
from torchvision.io import ImageReadMode, decode_image
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from plantbench import read_dataset
from plantbench.scoring import score_part
from plantbench.specs import SPECS, Sampling
from plantbench.tables.dataset import BOX

SECONDS = 600
root, seed = Path(sys.argv[1]), int(sys.argv[2])
random.seed(seed)
torch.manual_seed(seed)
truth = SPECS["detection"].truth(read_dataset(root), Sampling())
train, test = (truth.only(truth.samples["id"][truth.samples["given"] == part]) for part in ("train", "val"))
examples = list(train.table.dropna(subset="label").groupby("image"))

backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, trainable_layers=3)
weights = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=0).state_dict()
backbone.body.load_state_dict(weights)
network = FasterRCNN(backbone, 2, min_size=640, max_size=640)
optimizer = torch.optim.SGD([p for p in network.parameters() if p.requires_grad], momentum=0.9, weight_decay=5e-4)

step, start = 0, time.perf_counter()
while (share := (time.perf_counter() - start) / SECONDS) < 1:
    name, rows = random.choice(examples)
    image, boxes = decode_image(root / name, ImageReadMode.RGB) / 255, torch.tensor(rows[BOX].to_numpy("float32"))
    if random.random() < 0.5:
        image, boxes[:, [2, 0]] = image.flip(2), image.shape[2] - boxes[:, [0, 2]]
    step += 1
    optimizer.param_groups[0]["lr"] = 5e-3 * min(1, step / 20) * (1 + math.cos(math.pi * share)) / 2
    optimizer.zero_grad()
    losses = network([image], [{"boxes": boxes, "labels": torch.ones(len(boxes), dtype=torch.long)}])
    torch.stack(list(losses.values())).sum().backward()
    optimizer.step()

found = []
with torch.inference_mode():
    for row in test.samples.itertuples():
        plants = network.eval()([decode_image(root / row.image, ImageReadMode.RGB) / 255])[0]
        scored = torch.column_stack([plants["boxes"], plants["scores"]]).tolist()
        found += [(row.id, "plant", *box, False) for box in scored]
print(json.dumps(score_part(test, pd.DataFrame(found, columns=["id", "label", *BOX, "score", "counted"]))))

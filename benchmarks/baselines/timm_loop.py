"""A plain timm loop in float32: pretrained ResNet18 at 128 px, AdamW, and a cosine over 300 s."""

import json
import math
import sys
import time
from pathlib import Path

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

SECONDS = 300
TENSOR = [T.ToTensor(), T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
PLAIN = T.Compose([T.Resize((128, 128)), *TENSOR])


def train(root: Path, seed: int) -> dict[str, float]:
    torch.manual_seed(seed)
    augment = T.Compose([T.RandomResizedCrop(128, (0.6, 1)), T.RandomHorizontalFlip(), T.RandomVerticalFlip(), *TENSOR])
    training = ImageFolder(root / "train", augment)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(training.classes))
    optimizer, start = torch.optim.AdamW(model.parameters(), weight_decay=0.05), time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        for images, labels in DataLoader(training, 32, shuffle=True, drop_last=True):
            if (share := (time.perf_counter() - start) / SECONDS) >= 1:
                break
            optimizer.param_groups[0]["lr"] = 2e-3 * (1 + math.cos(math.pi * share)) / 2
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
    with torch.inference_mode():
        test = DataLoader(ImageFolder(root / "valid", PLAIN), 64)
        right = torch.cat([model.eval()(images).argmax(dim=1) == labels for images, labels in test])
    return {"accuracy": right.float().mean().item()}


@torch.inference_mode()
def predict(folder: Path) -> dict[str, float]:
    start, paths = time.perf_counter(), sorted(folder.iterdir())
    model = timm.create_model("resnet18", num_classes=12).eval()
    for first in range(0, len(paths), 32):
        model(torch.stack([PLAIN(Image.open(path).convert("RGB")) for path in paths[first : first + 32]])).softmax(
            dim=1
        )
    return {"per_second": len(paths) / (time.perf_counter() - start)}


if __name__ == "__main__":
    print(
        json.dumps(train(Path(sys.argv[2]), int(sys.argv[3])) if sys.argv[1] == "train" else predict(Path(sys.argv[2])))
    )

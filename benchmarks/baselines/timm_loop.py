"""A timm loop as a careful expert would write it, with plantbench's own backbone, in bfloat16 and channels last."""

import json
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timm
import torch
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2 as T

HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
BACKBONE = "convnext_atto.d2_in1k"
MEAN, STD = (torch.tensor(values).view(1, 3, 1, 1) * 255 for values in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))


def _read(path: object, size: int) -> torch.Tensor:
    return T.functional.resize(decode_image(str(path), ImageReadMode.RGB), [size, size])


def _logits(model: torch.nn.Module, images: list[torch.Tensor]) -> torch.Tensor:
    inputs = (torch.stack(images).contiguous(memory_format=torch.channels_last) - MEAN) / STD
    with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
        return model(inputs).float()


def train(root: Path, seed: int, seconds: int, size: int) -> dict[str, float]:
    """Fused AdamW at 5e-4, batches of 32, label smoothing, warm-up and a cosine. Images are held in memory."""
    torch.manual_seed(seed)
    training, test = (ImageFolder(root / part) for part in ("train", "valid"))
    images = [decode_image(path, ImageReadMode.RGB) for path, _ in training.samples]
    labels = torch.tensor(training.targets)
    augment = T.Compose([T.RandomResizedCrop(size, (0.5, 1)), T.RandomHorizontalFlip(), T.RandomVerticalFlip()])
    model = timm.create_model(BACKBONE, True, num_classes=len(training.classes)).to(memory_format=torch.channels_last)
    optimizer, start = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True), time.perf_counter()
    while time.perf_counter() - start < seconds:
        for rows in torch.randperm(len(images)).split(32):
            if (share := (time.perf_counter() - start) / seconds) >= 1:
                break
            optimizer.param_groups[0]["lr"] = 5e-4 * min(share / 0.1, (1 + math.cos(math.pi * share)) / 2)
            batch = [augment(images[row]).rot90(int(torch.randint(2, ())), (1, 2)) for row in rows]
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(_logits(model, batch), labels[rows], label_smoothing=0.1).backward()
            optimizer.step()
    with torch.inference_mode():
        plain = [_read(path, size) for path, _ in test.samples]
        logits = torch.cat([_logits(model.eval(), plain[first : first + 32]) for first in range(0, len(plain), 32)])
    return {"accuracy": (logits.argmax(dim=1) == torch.tensor(test.targets)).float().mean().item()}


@torch.inference_mode()
def predict(folder: Path, size: int) -> dict[str, float]:
    start, paths = time.perf_counter(), sorted(folder.iterdir())
    model = timm.create_model(BACKBONE, num_classes=12).to(memory_format=torch.channels_last).eval()
    with ThreadPoolExecutor(2) as readers:
        for first in range(0, len(paths), 32):
            _logits(model, list(readers.map(lambda path: _read(path, size), paths[first : first + 32]))).softmax(dim=1)
    return {"per_second": len(paths) / (time.perf_counter() - start)}


if __name__ == "__main__":
    job = train if sys.argv[1] == "train" else predict
    print(json.dumps(job(Path(sys.argv[2]), *map(int, sys.argv[3:]))))

"""RoIAlign for training on a CPU, where torchvision's gradient runs on one thread and takes a third of a step."""

import torch
from torch.nn import functional as F
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.poolers import _setup_scales


class GatheredRoIAlign(MultiScaleRoIAlign):
    """The same values, with each bin as a weighted sum of rows from one table of all levels' cells."""

    def forward(
        self, x: dict[str, torch.Tensor], boxes: list[torch.Tensor], image_shapes: list[tuple[int, int]]
    ) -> torch.Tensor:
        if not (self.training and boxes[0].is_cpu):
            return super().forward(x, boxes, image_shapes)
        maps, bins = [x[name] for name in self.featmap_names], self.output_size[0]
        scales, levels_of = _setup_scales(maps, image_shapes, self.canonical_scale, self.canonical_level)
        level, sizes = levels_of(boxes), torch.tensor([each.shape[:1:-1] for each in maps])
        cells = sizes.prod(dim=1)
        image = torch.repeat_interleave(torch.tensor([len(own) for own in boxes]))
        first_row = (len(boxes) * (cells.cumsum(0) - cells))[level] + image * cells[level]

        # (boxes, x or y, samples) positions, each between two cells.
        corners, limit = torch.cat(boxes) * torch.tensor(scales)[level, None], sizes[level, :, None]
        steps = (torch.arange(bins * self.sampling_ratio) + 0.5) / (bins * self.sampling_ratio)
        points = corners[:, :2, None] + (corners[:, 2:] - corners[:, :2]).clamp(min=1)[..., None] * steps
        inside, points = points <= limit, points.minimum(limit - 1)
        low, past = points.long(), points.frac()
        columns, rows = torch.stack([low, (low + 1).minimum(limit - 1)], 3).view(len(level), 2, bins, -1).unbind(1)
        shares = torch.stack([1 - past, past], 3) * inside[..., None] / self.sampling_ratio
        across, down = shares.view(len(level), 2, bins, -1).unbind(1)

        rows = first_row[:, None, None] + rows * limit[:, :1]
        indices = rows[:, :, None, :, None] + columns[:, None, :, None, :]
        weights = down[:, :, None, :, None] * across[:, None, :, None, :]
        table = torch.cat([each.permute(0, 2, 3, 1).flatten(0, 2) for each in maps])
        indices, weights = (values.flatten(3).flatten(0, 2) for values in (indices, weights))
        pooled = F.embedding_bag(indices, table, per_sample_weights=weights, mode="sum")
        return pooled.view(len(level), bins, bins, -1).permute(0, 3, 1, 2)

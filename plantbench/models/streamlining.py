"""The same networks with the same weights, steered round torch's slow CPU kernels."""

from typing import Any

import torch
from timm import layers
from timm.models.convnext import ConvNeXtBlock
from torch import nn
from torch.nn import functional as F
from torchvision.ops import FrozenBatchNorm2d


def streamlined(network: nn.Module) -> Any:
    for layer in network.modules():
        if type(layer) is ConvNeXtBlock and layer.use_conv_mlp and layer.gamma is not None:
            layer.__class__ = _Block
        elif type(layer) is layers.LayerNorm2d and layer.normalized_shape[0] % 16:
            layer.__class__ = _NarrowNorm
        elif type(layer) is FrozenBatchNorm2d:
            layer.__class__ = _FrozenNorm
    return network


class _Block(ConvNeXtBlock):
    """The layer scale goes into the weights, so that the activations stay in bfloat16."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.is_cpu or type(self.mlp) is not layers.Mlp:
            return super().forward(x)
        scale: Any = self.gamma
        hidden, out = self.mlp.fc1(self.norm(self.conv_dw(x))), self.mlp.fc2
        # oneDNN's GELU is twice as fast as torch's own, but is only used if the axes are in the order of memory.
        hidden = self.mlp.act(hidden.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        change = F.conv2d(hidden, out.weight * scale.view(-1, 1, 1, 1), out.bias * scale)
        return self.drop_path(change).add_(self.shortcut(x))


class _NarrowNorm(layers.LayerNorm2d):
    """In bfloat16, layer norm is three times slower if the channels do not fill whole vectors of 16."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.float()).to(x.dtype) if x.is_cpu else super().forward(x)


class _FrozenNorm(FrozenBatchNorm2d):
    """One pass in the precision of the input, where torchvision makes two in float32."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)

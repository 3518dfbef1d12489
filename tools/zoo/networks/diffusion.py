"""Stable Diffusion 1.5's U-Net. At a quarter of the width it keeps the head sizes, and has 16 groups in each norm."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.networks.parts import conv


@dataclass(frozen=True)
class Layout:
    widths: tuple[int, ...]
    blocks: int
    groups: int
    context_width: int
    heads: int = 2

    @property
    def time_width(self) -> int:
        return 4 * self.widths[0]


class Attention(nn.Module):
    def __init__(self, width: int, source_width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.width = heads, width
        self.query = nn.Linear(width, width, bias=False)
        self.key, self.value = (nn.Linear(source_width, width, bias=False) for _ in range(2))
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        batch = x.shape[0]
        projections = self.query(x), self.key(source), self.value(source)
        heads = [each.view(batch, -1, self.heads, self.width // self.heads).transpose(1, 2) for each in projections]
        return self.out(functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(batch, -1, self.width))


class SpatialTransformer(nn.Module):
    def __init__(self, width: int, layout: Layout) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.GroupNorm(layout.groups, width, 1e-6), conv(width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.to_self = Attention(width, width, layout.heads)
        self.to_context = Attention(width, layout.context_width, layout.heads)
        self.widen, self.narrow = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)
        self.leave = conv(width, width)

    def forward(self, image: Tensor, context: Tensor) -> Tensor:
        batch, channels, height, width = image.shape
        x = self.enter(image).permute(0, 2, 3, 1).reshape(batch, height * width, channels)
        normalized = self.norms[0](x)
        x = x + self.to_self(normalized, normalized)
        x = x + self.to_context(self.norms[1](x), context)
        values, gates = self.widen(self.norms[2](x)).chunk(2, -1)
        x = x + self.narrow(values * functional.gelu(gates))
        return image + self.leave(x.reshape(batch, height, width, channels).permute(0, 3, 1, 2))


class Block(nn.Module):
    """A residual block that is told the time step, and then perhaps a transformer."""

    def __init__(self, inputs: int, outputs: int, layout: Layout, *, attends: bool) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.GroupNorm(layout.groups, inputs), nn.SiLU(), conv(inputs, outputs, 3))
        self.time = nn.Sequential(nn.SiLU(), nn.Linear(layout.time_width, outputs))
        self.second = nn.Sequential(nn.GroupNorm(layout.groups, outputs), nn.SiLU(), conv(outputs, outputs, 3))
        self.shortcut = nn.Identity() if inputs == outputs else conv(inputs, outputs)
        self.transformer = SpatialTransformer(outputs, layout) if attends else None

    def forward(self, x: Tensor, time: Tensor, context: Tensor) -> Tensor:
        x = self.shortcut(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])
        return self.transformer(x, context) if self.transformer else x


class DiffusionUNet(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        width, deepest = layout.widths[0], len(layout.widths) - 1
        self.frequencies = width // 2
        self.time = nn.Sequential(
            nn.Linear(width, layout.time_width), nn.SiLU(), nn.Linear(layout.time_width, layout.time_width)
        )
        self.stem = conv(4, width, 3)
        self.down, self.up, skips = nn.ModuleList(), nn.ModuleList(), [width]
        for level, outputs in enumerate(layout.widths):
            for _ in range(layout.blocks):
                self.down.append(Block(width, outputs, layout, attends=level < deepest))
                skips.append(width := outputs)
            if level < deepest:
                self.down.append(conv(width, width, 3, 2))
                skips.append(width)
        self.middle = nn.ModuleList(Block(width, width, layout, attends=attends) for attends in (True, False))
        for level, outputs in reversed(list(enumerate(layout.widths))):
            for _ in range(layout.blocks + 1):
                self.up.append(Block(width + skips.pop(), outputs, layout, attends=level < deepest))
                width = outputs
            if level:
                self.up.append(nn.Sequential(nn.Upsample(scale_factor=2), conv(width, width, 3)))
        self.head = nn.Sequential(nn.GroupNorm(layout.groups, width), nn.SiLU(), conv(width, 4, 3))

    def forward(self, sample: Tensor, timestep: Tensor, context: Tensor) -> Tensor:
        steps = torch.arange(self.frequencies, dtype=torch.float32, device=sample.device)
        angles = timestep[:, None].float() * torch.exp(-math.log(10000) * steps / self.frequencies)
        time = self.time(torch.cat([angles.cos(), angles.sin()], 1).to(sample.dtype))
        skips = [self.stem(sample)]
        for layer in self.down:
            skips.append(layer(skips[-1], time, context) if isinstance(layer, Block) else layer(skips[-1]))
        x = skips[-1]
        for layer in self.middle:
            x = layer(x, time, context)
        for layer in self.up:
            x = layer(torch.cat([x, skips.pop()], 1), time, context) if isinstance(layer, Block) else layer(x)
        return self.head(x)


def sdunet(small: bool) -> nn.Module:
    return DiffusionUNet(Layout((32, 32), 1, 8, 32) if small else Layout((80, 160, 320, 320), 2, 16, 768))

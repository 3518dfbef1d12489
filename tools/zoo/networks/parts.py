"""What several builders share."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn


class Adapter(nn.Module):
    """Gives a library's model positional inputs and plain outputs."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.model, *inputs)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1, **options: Any) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, **options)

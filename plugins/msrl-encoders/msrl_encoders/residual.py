"""A residual MLP."""

from mindspore import Tensor, nn

from msrl_algos_common.encoders import Encoder
from msrl_algos_common.layers import Layers
from msrl_core.arrays import Shape
from msrl_encoders.sizes import check_sizes


class Residual(nn.Cell):
    """Adds its input to what `branch` makes of it."""

    def __init__(self, *branch: nn.Cell) -> None:
        super().__init__()
        self.branch = nn.SequentialCell(list(branch))

    def construct(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def feedforward_block(width: int, expansion: int, layers: Layers) -> nn.Cell:
    """Return `x + W2 activation(W1 norm(x))`."""
    wide = expansion * width
    return Residual(layers.norm(width), layers.dense(width, wide), layers.activation(), layers.dense(wide, width, 1.0))


class ResidualMLP(Encoder):
    """The network of SimBa: Lee et al. 2025, arXiv:2410.09754. In a critic of actions, the action is an input."""

    sees_action = True

    def __init__(
        self, shapes: tuple[Shape, ...], layers: Layers, width: int = 128, blocks: int = 1, expansion: int = 4
    ) -> None:
        super().__init__(shapes, layers)
        check_sizes(width=width, blocks=blocks, expansion=expansion)
        stack = [feedforward_block(width, expansion, layers) for _ in range(blocks)]
        self.trunk = nn.SequentialCell([layers.dense(self.size, width, 1.0), *stack, layers.norm(width)])
        self.size = width

    def construct(self, leaves: tuple[Tensor, ...]) -> Tensor:
        return self.trunk(super().construct(leaves))

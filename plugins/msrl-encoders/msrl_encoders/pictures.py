"""Convolutional networks."""

from collections.abc import Sequence

from mindspore import nn

from msrl_algos_common.encoders import Encoder
from msrl_algos_common.layers import Layers
from msrl_core import InputError
from msrl_core.arrays import Shape
from msrl_encoders.residual import Residual
from msrl_encoders.sizes import check_sizes


class ImpalaCNN(Encoder):
    """Each stage is a convolution, max pooling and two residual blocks: Espeholt et al. 2018, arXiv:1802.01561."""

    def __init__(
        self, shapes: tuple[Shape, ...], layers: Layers, filters: Sequence[int] = (16, 32, 32), width: int = 256
    ) -> None:
        _check("impala-cnn", shapes, filters, width)

        def convolution(inputs: int, outputs: int) -> nn.Cell:
            return layers.convolution(inputs, outputs, 3, padding="same")

        def picture(shape: Shape) -> tuple[nn.Cell, int]:
            (channels, rows, columns), stack = shape, []
            for outputs in filters:
                stack += [convolution(channels, outputs), nn.MaxPool2d(3, 2, pad_mode="same")]
                channels, rows, columns = outputs, -(-rows // 2), -(-columns // 2)
                for _ in range(2):
                    first, second = (convolution(channels, channels) for _ in range(2))
                    stack.append(Residual(nn.ReLU(), first, nn.ReLU(), second))
            head = nn.ReLU(), nn.Flatten(), layers.dense(channels * rows * columns, width), nn.ReLU()
            return nn.SequentialCell([*stack, *head]), width

        super().__init__(shapes, layers, picture)


class GridCNN(Encoder):
    """Small kernels and no stride, for a board or a maze in which every cell counts."""

    tables = "grids"

    def __init__(
        self,
        shapes: tuple[Shape, ...],
        layers: Layers,
        filters: Sequence[int] = (16, 32),
        kernel: int = 2,
        width: int = 64,
    ) -> None:
        _check("grid-cnn", shapes, filters, width)
        check_sizes(kernel=kernel)

        def picture(shape: Shape) -> tuple[nn.Cell, int]:
            (channels, *sides), stack = shape, []
            for outputs in filters:
                size = [min(kernel, side) for side in sides]
                stack += [layers.convolution(channels, outputs, size), nn.ReLU()]
                channels, sides = outputs, [side - span + 1 for side, span in zip(sides, size, strict=True)]
            head = nn.Flatten(), layers.dense(channels * sides[0] * sides[1], width), nn.ReLU()
            return nn.SequentialCell([*stack, *head]), width

        super().__init__(shapes, layers, picture)


def _check(name: str, shapes: tuple[Shape, ...], filters: Sequence[int], width: int) -> None:
    if not isinstance(filters, list | tuple):
        raise InputError(f"The network's filters is {filters!r}. Give a list in brackets, one for each convolution.")
    check_sizes(filters=filters, width=width)
    if not any(len(shape) == 3 for shape in shapes):
        raise InputError(
            f"{name} needs an image or a grid, and the observation has none. If it has one whose channels are "
            "unclear, set algorithm.channels to first or last."
        )

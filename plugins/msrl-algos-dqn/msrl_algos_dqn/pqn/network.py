"""The convolutional network that PQN's paper uses on MinAtar."""

from mindspore import Tensor, nn, ops

from msrl_algos_common.encoders import Encoder
from msrl_algos_common.layers import Layers
from msrl_core import InputError
from msrl_core.arrays import Shape

_FILTERS, _KERNEL = 16, 3


class MinAtarCNN(Encoder):
    """One convolution of 16 filters of 3 by 3, with layer normalisation over its channels before the ReLU."""

    def __init__(self, shapes: tuple[Shape, ...], layers: Layers) -> None:
        if not any(len(shape) == 3 for shape in shapes):
            raise InputError(
                "minatar-cnn needs an image, and the observation has none. If it has one whose channels are unclear, "
                "set algorithm.channels to first or last."
            )

        def picture(shape: Shape) -> tuple[nn.Cell, int]:
            channels, rows, columns = shape
            stack = layers.convolution(channels, _FILTERS, _KERNEL), _ChannelsLast(), layers.norm(_FILTERS), nn.ReLU()
            return nn.SequentialCell([*stack, nn.Flatten()]), _FILTERS * (rows - _KERNEL + 1) * (columns - _KERNEL + 1)

        super().__init__(shapes, layers, picture)


class _ChannelsLast(nn.Cell):
    def construct(self, pictures: Tensor) -> Tensor:
        return ops.transpose(pictures, (0, 2, 3, 1))

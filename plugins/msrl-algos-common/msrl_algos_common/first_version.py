"""How observations are read with `preprocessing = 1`, which the weights of stored runs depend on."""

import numpy as np

from msrl_algos_common.pictures import SMALLEST_PICTURE
from msrl_algos_common.statistics import Moments
from msrl_core.arrays import Array
from msrl_core.environment import Space


def picture_axes(space: Space) -> tuple[int, ...] | None:
    """Return the order of axes that puts height and width last, taking the shorter end for the channels."""
    rank = len(space.shape)
    if not 2 <= rank <= 4 or (space.np_dtype != np.uint8 and rank - space.stacked != 3):
        return None
    coloured = rank - space.stacked == 3
    channels_last = (coloured and space.shape[-1] < space.shape[-3]) or (rank == 4 and not space.stacked)
    axes = (*range(rank - 3), rank - 1, rank - 3, rank - 2) if channels_last else tuple(range(rank))
    if rank - space.stacked < 2 or min(space.shape[axis] for axis in axes[-2:]) < SMALLEST_PICTURE:
        return None
    return axes


def pixel_scale(space: Space) -> float:
    """Return 1 over the declared upper bound."""
    return 1 / max(float(space.high.max()), 1) if space.np_dtype.kind != "f" or space.is_bounded else 1.0


class PriorMoments(Moments):
    """Moments whose variance begins at 1, and is never below 1e-8."""

    def deviation(self) -> Array:
        return np.sqrt((self.squares + 1e-4) / (self.count + 1e-4) + 1e-8)

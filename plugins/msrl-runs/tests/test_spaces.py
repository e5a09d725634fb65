import numpy as np
import pytest

from msrl_core import InputError
from msrl_core.environment import DictSpace, Space, Spaces
from msrl_runs.spaces import check_spaces


def test_spaces_that_do_not_match_are_shown_by_the_part_that_differs():
    def spaces(prices):
        market = DictSpace({"open": Space((), np.int32, 0, 2), "prices": Space(prices, np.float32, 0, 1)})
        return Spaces(DictSpace({"load": Space(3, np.float32), "market": market}), Space((), np.int32, 0, 2))

    with pytest.raises(
        InputError, match=r"observation\['market'\]\['prices'\] space Space.*\(12,\).*has Space.*\(6,\)"
    ):
        check_spaces(spaces(12), spaces(6), "It has")

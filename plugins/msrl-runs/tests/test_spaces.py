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


@pytest.mark.parametrize("name", ["observation", "action"])
def test_the_same_keys_in_another_order_are_refused(name):
    def spaces(keys):
        parts = DictSpace({"arm": DictSpace(dict.fromkeys(keys, Space(1, np.float32, 0, 1)))})
        return Spaces(**{"observation": Space(1, np.float32), "action": Space(1, np.float32), name: parts})

    check_spaces(spaces("xy"), spaces("xy"), "It has")
    with pytest.raises(InputError, match=f"{name} keys in the order arm.x, arm.y, but .* arm.y, arm.x"):
        check_spaces(spaces("xy"), spaces("yx"), "It has")

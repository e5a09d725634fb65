from fractions import Fraction

import pytest

from msrl_state.session import _digest


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ({"column": "inside:Temperature"}, {"column": "outside:Temperature"}, False),
        ({"start": "08:30"}, {"start": "09:30"}, False),
        ({"number": Fraction}, {"number": "fractions:Fraction"}, True),
        ({"type": Fraction}, {"type": "not_installed.parts:Fraction"}, True),
        ({"type": Fraction}, {"type": "__main__:main.<locals>.Fraction"}, True),
        ({"type": Fraction}, {"type": "decimal:Decimal"}, False),
    ],
)
def test_only_an_import_path_counts_by_its_last_name(first, second, same):
    assert (_digest({"network": first}) == _digest({"network": second})) == same

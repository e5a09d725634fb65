import pytest

from benchmarks.compression.__main__ import is_exact, keeps_return


@pytest.mark.parametrize(
    ("mean", "errors", "kept"),
    [(-209, (0, 0), True), (-211, (0, 0), False), (-219, (6, 8), True), (-221, (6, 8), False), (-100, (0, 0), True)],
)
def test_a_return_may_fall_by_five_percent_or_by_its_noise(mean, errors, kept):
    before, after = {"mean_return": -200, "return_error": errors[0]}, {"mean_return": mean, "return_error": errors[1]}
    assert keeps_return(before, after) is kept


def test_a_file_must_give_every_action_on_every_state():
    exact = {"states": 10_000, "agreement": 1.0, "error": None}
    assert is_exact(exact) and is_exact(exact | {"agreement": None, "error": 9e-5})
    assert not any(is_exact(exact | change) for change in ({"states": 9999}, {"agreement": 0.9999}, {"error": 2e-4}))

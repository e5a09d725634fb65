import numpy as np
import pytest

from msrl_selfplay.elo import performance, score


def test_a_draw_is_half_a_win():
    assert score(np.array([2.0, 2, 0, -2]), np.zeros(4)) == 0.625


def test_one_large_pot_outweighs_three_folds():
    assert score(np.array([-1.0, -1, -1, 9]), np.zeros(4)) == 0.75  # by the count of hands it would be 0.25


def test_a_seat_with_more_agents_counts_no_more():
    assert score(np.array([1.0, 1, 1, -1]), np.array([0, 0, 0, 1])) == pytest.approx(0.5)


def test_odds_of_ten_to_one_are_400_points():
    assert performance([100], [1.0], games=4.5) == pytest.approx(500)  # (4.5 + 0.5) / 5.5 is 10 / 11


def test_mirrored_scores_give_the_middle():
    assert performance([0, 600], [0.9, 0.1], games=100) == pytest.approx(300)


def test_an_even_score_prints_as_the_opponents_rating():
    assert f"{performance([0.0], [0.5], 4):.4g}" == "0"

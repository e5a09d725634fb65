import io

import numpy as np
import pytest

from msrl_core import InputError
from msrl_report import plot_groups, plot_run
from msrl_report.curves import _moving_mean
from msrl_report.history import Series


def points(line):
    return line.get_xydata().tolist()


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_a_run_shows_episodes_their_mean_and_evaluations(axes, write_run):
    plot_run(axes, write_run(returns=range(0, 120, 2), metrics=[(300, "eval/mean_return", 7), (300, "loss", 9)]))
    episodes, mean, evaluations = axes.lines
    assert points(episodes)[:2] == [[10, 0], [20, 2]]
    assert points(mean)[:4] == [[10, 0], [20, 1], [30, 2], [40, 4]]  # over 60 / 20 episodes, none from the future
    assert points(evaluations) == [[300, 7]]
    assert legend(axes) == ["episodes", "moving mean", "evaluation"]
    assert axes.get_title() == "dqn on CartPole-v1"


def test_a_logged_metric_is_drawn_as_it_is_without_values_that_are_not_finite(axes, write_run):
    plot_run(axes, write_run(metrics=[(1, "loss", 3), (2, "loss", "nan"), (2, "other", 9), (3, "loss", 1)]), "loss")
    assert [points(line) for line in axes.lines] == [[[1, 3], [3, 1]]]


def test_missing_values_and_a_half_written_line_are_left_out(axes, write_run):
    run = write_run()
    (run / "episodes.csv").write_text("step,return,length,fill_rate\n5,1,5,0.5\n9,1,4,nan\n12,1,3,0.75\n15,1,3,0.")
    plot_run(axes, run, "fill_rate")
    assert points(axes.lines[0]) == [[5, 0.5], [12, 0.75]]


@pytest.mark.filterwarnings("error")
def test_a_run_without_episodes_says_so(axes, write_run):
    plot_run(axes, write_run())
    assert [text.get_text() for text in axes.texts] == ["Nothing recorded yet"]


def test_a_long_run_is_thinned_but_keeps_its_extremes_and_its_end(axes, write_run):
    returns = np.zeros(100_000, int)
    returns[54_321] = 500
    plot_run(axes, write_run(returns=returns))
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == 500
    steps, mean = axes.lines[0].get_data()
    assert (len(steps), steps[-1], mean.max()) == (2000, 1_000_000, 1)  # the window is 500 episodes


def test_a_group_is_its_median_and_quartiles(axes, write_run):
    for seed, value in enumerate([0, 1, 2, 5, 100]):
        run = write_run(f"group/{seed}", [value, value])
    plot_groups(axes, {"ours": run.parent})
    assert points(axes.lines[0]) == [[10, 2], [20, 2]]
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {1, 5}
    assert legend(axes) == ["ours (5 runs)"]


def test_the_median_is_solid_only_where_every_run_has_data(axes, write_run):
    empty = write_run("empty")
    plot_groups(axes, {"uneven": [write_run("a", [0, 0]), write_run("b", [4, 4, 4]), empty], "idle": empty})
    solid, dotted, _ = axes.lines
    np.testing.assert_array_equal(solid.get_ydata(), [2, 2, np.nan])
    np.testing.assert_array_equal(dotted.get_ydata(), [2, 2, 4])
    assert legend(axes) == ["uneven (2 of 3 runs)", "idle (no data)"]


@pytest.mark.filterwarnings("error")
def test_names_stay_text(axes, write_run):
    formula = r"$\nonsense{$"
    plot_groups(axes, {f"_{formula}": write_run(env=formula, metrics=[(1, formula, 1)])}, formula)
    axes.figure.savefig(io.BytesIO())
    assert len(legend(axes)) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", "{"),
        ("config.json", '{"recorded": {}}'),
        ("episodes.csv", "step,return,length\n1,high,1\n"),
        ("metrics.csv", "step,name,value\n1,loss\n"),
    ],
)
def test_a_damaged_file_is_named(axes, write_run, name, content):
    run = write_run()
    (run / name).write_text(content)
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        plot_run(axes, run)


def test_the_moving_mean_follows_a_few_long_episodes_after_many_short_ones():
    lengths = np.array([10] * 2000 + [500] * 20)
    assert _moving_mean(Series(np.cumsum(lengths), lengths)).values[-1] == 500

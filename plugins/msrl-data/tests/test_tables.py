import duckdb
import numpy as np
import pandas as pd
import pytest

from msrl_core import InputError
from msrl_core.environment import DictSpace, Space, Spaces, TupleSpace
from msrl_data import read_data

CLEAN = """id,a,b,c,r,t
1,0.5,10,0,1.5,0
1,1.5,11,1,2,0
1,2.5,12,2,4,1
2,3.5,13,1,8,0
2,4.5,14,0,16,0
"""
COLUMNS = {"observation": ["a", "b"], "action": ["c"], "reward": "r", "episode": "id", "terminated": "t"}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
TWO = Spaces(Space(2, np.float32), Space((), np.int32, 0, 3))


@pytest.fixture
def read(tmp_path):
    def read(text, spaces=None, **settings):
        path = tmp_path / "it's a log [1].csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_data(path, spaces, **COLUMNS | settings)

    return read


def frame():
    rows = [line.split(",") for line in CLEAN.split()]
    return pd.DataFrame(np.array(rows[1:], float), columns=rows[0])


def test_an_episode_that_does_not_terminate_is_cut_and_no_transition_crosses_episodes(read):
    data = read(CLEAN)
    assert data.observations[0].tolist() == [[0.5, 10], [1.5, 11], [2.5, 12], [3.5, 13], [4.5, 14]]
    assert data.terminated.tolist() == [False, False, True, False, False]
    assert data.transitions().tolist() == [0, 1, 2, 3]  # the last row has no next observation
    assert data.next_rows([0, 1, 2, 3]).tolist() == [1, 2, 2, 4]  # not 3 after 2
    assert data.returns().tolist() == [7.5, 24]
    assert data.returns(0.5).tolist() == [1.5 + 1 + 1, 8 + 8]
    assert data.spaces.action == TWO.action


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SEMICOLONS.replace("\n", "\r\n"),
        SEMICOLONS.replace(";0\n", ";FALSE\n").replace(";1\n", ";TRUE\n"),
        "Log of the site\n\n" + CLEAN,
        "Log of the site;;;;;\n;;;;;\n" + SEMICOLONS.replace("\n2;3", "\n;;;;;\n\n2;3") + ";;;;;\n",
        CLEAN.replace("\n1,", '\n"week, first",').replace("\n2,", "\n#2,"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", ").replace("id", "ID"),
        "id,a,b,c,r,t\n1,0.5,10,0,1.5,0\n2,3.5,13,1,8,0\n1,1.5,11,1,2,0\n2,4.5,14,0,16,0\n1,2.5,12,2,4,1\n",
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_is_the_same_data(read, text):
    assert read(text).fingerprint == read_data(frame(), **COLUMNS).fingerprint


def test_parquet_and_arrays_are_the_same_data_and_another_value_is_not(read, tmp_path):
    table = frame()
    nested = duckdb.from_df(table).project(
        "id AS episode, [a, b] AS obs, c AS action, r AS reward, t = 1 AS terminated"
    )
    nested.to_parquet(str(tmp_path / "log.parquet"))
    arrays = {
        "observations": table[["a", "b"]].to_numpy(),
        "actions": table.c,
        "rewards": table.r,
        "terminals": table.t,
    }
    assert read_data(tmp_path / "log.parquet").fingerprint == read_data(arrays).fingerprint == read(CLEAN).fingerprint
    assert read(CLEAN.replace("16", "17")).fingerprint != read(CLEAN).fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("11", ""), "row 3, column 'b' is empty"),
        ("Title\n\n" + CLEAN.replace("\n2,3.5", "\n\n2,#N/A"), "row 8, column 'a' is '#N/A'"),
        (CLEAN.replace(",16,", ",NaN,"), "row 6, column 'r' is 'NaN'"),
        (CLEAN.replace("13", "1e39"), "row 5, column 'b' is '1e39'"),
        (CLEAN.replace("12,2", "12,3"), "action outside .* row 4, column 'c' is '3'"),
        (CLEAN.replace("12,2", "12,1.5"), "action outside .* row 4, column 'c' is '1.5'"),
        (CLEAN.replace("4,1\n", "4,maybe\n"), "neither true nor false. First, row 4, column 't' is 'maybe'"),
        (CLEAN.replace("2,3.5", ",3.5"), "row 5, column 'id' is empty"),
        (CLEAN.replace("3.5,13,1,8,0", "3,5,1,1,0,0"), "more cells than the header names. First, row 5"),
        (CLEAN.replace("13", '"1,300"'), "row 5, column 'b' is '1,300' .*data.decimal"),
        (SEMICOLONS.replace("13", "1.300"), "row 5, column 'b' is '1.300' .*data.decimal"),
        (CLEAN.replace(",b,", ",bb,"), "no column 'b' for data.observation. Did you mean 'bb'"),
        ("id,a,b,c,r,t,b\n1,1,1,1,1,1,2\n", "two columns named 'b'"),
        (CLEAN.replace("id", "id,°C").encode("latin-1"), "data.encoding"),
        ("id,a,b,c,r,t\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_row_and_column(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, TWO)


def test_skipping_a_row_cuts_its_episode_and_says_so(read, caplog):
    data = read(CLEAN.replace("11", ""), on_fault="skip")
    assert data.lengths.tolist() == [1, 1, 2]
    assert data.observations[0][data.transitions(), 0].tolist() == [2.5, 3.5]  # not 0.5, which would lead to 2.5
    assert "row 3, column 'b' is empty" in caplog.text


def test_times_put_rows_in_order_and_show_gaps(read):
    hours = [5, 4, 2, 1, 0]
    text = "time,a,c\n" + "".join(f"2024-03-01 0{hour}:00:00,{hour},0.{hour}\n" for hour in hours)
    settings = dict.fromkeys(COLUMNS, False) | {"observation": "a", "action": "c", "step": "time"}
    with pytest.raises(InputError, match="1 gap within episodes, first before row 3"):
        read(text, **settings)
    data = read(text, **settings, on_fault="skip")
    assert (data.observations[0].tolist(), data.lengths.tolist()) == ([0, 1, 2, 4, 5], [3, 2])
    local = text.replace("2024-03-01", "1.3.2024")
    assert read(local, **settings, on_fault="skip", time_format="%d.%m.%Y %H:%M:%S").fingerprint == data.fingerprint
    with pytest.raises(InputError, match="as in another row"):
        read(text.replace("04:", "05:"), **settings)


def test_text_in_a_dataframe_names_episodes_and_gives_times():
    times = ["2024-01-01 00:02", "2024-01-01T00:01:00", "2024-01-02", "2024-01-02 00:01:00.000"]
    table = pd.DataFrame({"x": [1.0, 0, 2, 3], "a": [0, 1, 0, 1], "lot": ["b", " b", "a", "a "], "at": times})
    settings = {"observation": "x", "action": "a", "episode": "lot", "step": "at"}
    data = read_data(table, **settings)
    assert data.observations[0].ravel().tolist() == [0, 1, 2, 3] and data.lengths.tolist() == [2, 2]
    for column, cell in (("lot", None), ("lot", " "), ("at", "soon"), ("at", None)):
        with pytest.raises(InputError, match=f"row 3, column '{column}'"):
            read_data(table.assign(**{column: [*table[column][:3], cell]}), **settings)


def test_a_table_must_say_where_episodes_end():
    with pytest.raises(InputError, match=r"data\.episode"):
        read_data(frame(), observation=["a"], action="c")


def test_next_observations_give_a_cut_its_transition_and_show_gaps():
    arrays = {"obs": [0, 1, 5, 6], "next_obs": [1, 2, 6, 7], "action": [0, 1, 0, 1], "episode": [0, 0, 1, 1]}
    data = read_data(arrays)
    assert data.observations[0][data.next_rows(data.transitions())].tolist() == [1, 2, 6, 7]
    assert len(data.observations[0]) == 4 + 2
    with pytest.raises(InputError, match=r"1 gap .* row 2"):
        read_data(arrays | {"episode": [0, 0, 0, 0]})


def test_continuous_actions_may_be_rounded_but_are_clipped_only_on_request():
    spaces = Spaces(Space((), np.float32), Space(1, np.float32, -1, 1))
    arrays = {"observation": [0, 1], "action": np.array([0.5, 1.00001], np.float32), "episode": [0, 0]}
    assert read_data(arrays, spaces).actions.tolist() == [[0.5], [1]]
    arrays["action"][0] = -3
    with pytest.raises(InputError, match=r"clip_actions.* row 0, column 'action' is '-3.0'"):
        read_data(arrays, spaces)
    assert read_data(arrays, spaces, clip_actions=True).actions.tolist() == [[-1], [1]]
    assert arrays["action"][0] == -3


def test_columns_go_to_the_parts_of_a_dict_by_name_and_of_a_tuple_in_order():
    observation = DictSpace({"b": Space((), np.int32, 0, 20), "rest": Space(2, np.float32)})
    spaces = Spaces(observation, TupleSpace([TWO.action, Space(1, np.float32, 0, 20)]))
    data = read_data(frame(), spaces, observation=["a", "id", "b"], action=["c", "r"], episode="id")
    assert data.actions[3].tolist() == [1, 8]
    assert [leaf[3].tolist() for leaf in (*data.observations, *data.action_parts)] == [13, [3.5, 2], 1, [8]]
    with pytest.raises(InputError, match=r"data.observation.b=\[...\] data.observation.rest=\[...\]"):
        read_data(frame(), spaces, observation=["a", "id", "t"], action=["c", "r"], episode="id")


def test_parts_without_an_environment_get_a_space_each():
    data = read_data(frame(), observation={"x": ["a", "b"]}, action={"mode": "c", "power": ["r"]}, episode="id")
    assert data.spaces.action == DictSpace({"mode": TWO.action, "power": Space(1, np.float32, 1.5, 16)})
    assert read_data(frame(), **COLUMNS, discrete=False).spaces.action == Space(1, np.float32, 0, 2)
    with pytest.raises(InputError, match=r"data\.reward"):
        data.returns()


def test_an_action_must_be_legal_under_its_mask():
    arrays = {"observation": [0, 1], "action": [0, 1], "mask": [[1, 0, 1], [0, 1, 1]], "episode": [0, 0]}
    data = read_data(arrays)
    assert (data.spaces.action, data.masks[1].tolist()) == (TWO.action, [False, True, True])
    with pytest.raises(InputError, match=r"its mask forbids\. First, row 1"):
        read_data(arrays | {"action": [0, 0]})
    with pytest.raises(InputError, match=r"data\.mask"):
        read_data({key: arrays[key] for key in ("observation", "action", "episode")}, data.spaces)


def test_several_sources_are_one_data_set_whose_episodes_stay_apart(tmp_path):
    for index in range(2):
        (tmp_path / f"{index}.csv").write_text(f"episode,obs,action\n1,{index},{index}.5\n1,{index},{index}.25\n")
    data = read_data(tmp_path / "*.csv")
    assert data.lengths.tolist() == [2, 2]
    assert data.spaces.action == Space((), np.float32, 0.25, 1.5)


@pytest.mark.parametrize("seed", range(20))
def test_whatever_is_skipped_joined_or_held_out_each_transition_is_one_that_was_logged(seed):
    random = np.random.default_rng(seed)
    episode = np.sort(random.integers(6, size=40))
    place = np.arange(40.0) + 100 * episode
    faulty = random.random(40) < 0.15
    arrays = {"observation": place, "action": place / 8, "reward": np.where(faulty, np.nan, place), "episode": episode}
    arrays |= {"terminated": random.random(40) < 0.1} | ({"next_observation": place + 1} if seed % 2 else {})
    data = read_data([arrays, arrays], on_fault="skip")
    assert data.rewards.tolist() == 2 * place[~faulty].tolist()
    train, held_out = data.split(0.3, seed)
    assert sorted([*data.rows(train), *data.rows(held_out)]) == list(range(len(data)))
    for part in (data, data.select(held_out)):
        rows = part.transitions()
        rows = rows[~part.terminated[rows]]
        assert (part.observations[0][part.next_rows(rows)] == part.observations[0][rows] + 1).all()
        assert set(np.flatnonzero(part.terminated)) <= set(part.last_rows)


def test_categories_in_a_list_with_continuous_values_are_refused_and_both_fixes_work(read):
    with pytest.raises(InputError, match=r"data\.action\.choice=c data\.action\.amount=\[r\]"):
        read(CLEAN, action=["c", "r"])
    assert read(CLEAN, action={"choice": "c", "amount": ["r"]}).action_parts[0].dtype == np.int32
    assert read(CLEAN, action=["c", "r"], discrete=False).spaces.action == Space(2, np.float32, [0, 1.5], [2, 16])
    assert not read_data(frame().assign(c=0), **COLUMNS | {"action": ["c", "r"]}).spaces.action.is_discrete


def test_the_action_may_not_be_part_of_its_own_observation(read):
    with pytest.raises(InputError, match=r"'c' is in both data\.action and data\.observation"):
        read(CLEAN, observation="*")


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("time_format", [None, "%d.%m.%Y %H:%M"])
def test_rows_that_are_newest_first_are_not_learned_backwards(tmp_path, in_memory, time_format):
    times = pd.date_range("2024-03-31 22:00", periods=5, freq="h").strftime(time_format or "%Y-%m-%d %H:%M:%S")
    table = frame().assign(Time=times)

    def read(rows, **settings):
        rows.to_csv(tmp_path / "log.csv", index=False)
        data = read_data(rows if in_memory else tmp_path / "log.csv", **COLUMNS, time_format=time_format, **settings)
        return data.rewards.tolist()

    assert read(table) == [1.5, 2, 4, 8, 16]
    with pytest.raises(InputError, match=r"backwards .* data\.step=Time"):
        read(table[::-1])
    assert read(table[::-1], step="Time") == [8, 16, 1.5, 2, 4]
    assert read(table[::-1], step=False) == [16, 8, 4, 2, 1.5]


@pytest.mark.parametrize("levels", [(0, 50, 100), (0, 0.5, 1)])
def test_a_few_levels_that_are_not_numbered_in_turn_are_refused_until_called_continuous(levels):
    arrays = {"observation": np.arange(300.0), "action": np.tile(levels, 100), "episode": np.zeros(300)}
    with pytest.raises(InputError, match=f"only the values 0, {levels[1]}, {levels[2]}. .* number them 0 to 2"):
        read_data(arrays)
    assert read_data(arrays, discrete=False).spaces.action.high == levels[2]

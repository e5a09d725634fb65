import io
import subprocess
import sys

import pytest

pytest.importorskip("msrl_envs_tictactoe")


@pytest.fixture
def play(msrl, monkeypatch):
    def run(line, typed):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{entry}\n" for entry in typed)))
        return msrl(f"play {line} --seed 0")

    return run


def test_typos_are_asked_again_and_careless_play_loses(play):
    status, out, _ = play("tictactoe", ["", "five", "0", "10", "²", " 1 ", "1", *"23456789"])
    assert status == 0 and out.startswith("You are X.") and out.endswith("You lose.\n")
    assert "'five' is not a legal move. Type one of 1 2 3 4 5 6 7 8 9" in out
    assert "The search plays 5 for O." in out and "'1' is not a legal move. Type one of 2 3 4 6 7 8 9" in out


def test_a_search_of_one_simulation_can_be_beaten(play):
    status, out, _ = play("connect-four --second --simulations 1", "117777")
    assert status == 0 and out.startswith("You are O.") and out.endswith("You win.\n")


@pytest.mark.parametrize("typed", [[], ["5", "Q", "1"]])
def test_the_end_of_input_or_q_leaves(play, typed):
    status, out, _ = play("tictactoe", typed)
    assert status == 0 and out.endswith("You left the game.\n") and out.count("Your move") == 1 + bool(typed)


def test_ctrl_c_during_a_search_leaves(play, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("msrl_algos_mcts.MCTS.mcts_search", interrupt)
    status, out, _ = play("tictactoe --second", [])
    assert status == 0 and out.endswith("You left the game.\n")


@pytest.mark.parametrize(
    ("name", "message"), [("tictacto", "Did you mean 'tictactoe'"), ("msrl_core.testing.tasks:Match", "lacks save")]
)
def test_what_is_no_game_is_refused(play, name, message):
    status, _, error = play(name, [])
    assert status == 2 and message in error


def test_a_plain_class_can_be_played(play, tmp_path):
    (tmp_path / "doors.py").write_text("""
class Doors:
    def __init__(self, params, env_id): pass
    def reset(self): self.opened = False
    def step(self, action): self.opened = True; return None, 5 * action, True
    def save(self): return self.opened
    def load(self, state): self.opened = state
    def legal_action(self): return [0, 1]
    def current_player(self): return 0
    def is_terminal(self): return self.opened
    def total_num_player(self): return 1
    def max_utility(self): return 5
""")
    status, out, _ = play("doors:Doors", "2")
    assert status == 0 and out.endswith("You scored 5.\n")
    assert "only one player" in play("doors:Doors --second", [])[2]


ROW = """
class Row:
    def __init__(self, params, env_id): pass
    def reset(self): self.cells = [0, 0, 0]
    def step(self, action):
        self.cells[action] = {0: 1, 1: 1, 2: 9}[action]
        assert action[0] == action.item() == action
        return None, [self.cells[action] * (2 * self.cells.count(0) % 4 == seat) for seat in (0, 2)], all(self.cells)
    def save(self): return self.cells
    def load(self, state): self.cells = state
    def legal_action(self): return [-1 if cell else move for move, cell in enumerate(self.cells)]
    def current_player(self): return (3 - self.cells.count(0)) % 2
    def is_terminal(self): return all(self.cells)
    def total_num_player(self): return 2
    def max_utility(self): return 10
class Silent(Row):
    def step(self, action): pass
class Bare(Row):
    def __init__(self): pass
"""


def test_a_move_is_a_number_and_mistakes_in_a_game_are_named(play, tmp_path):
    (tmp_path / "row.py").write_text(ROW)
    status, out, _ = play("row:Row", "12")
    assert status == 0 and "The search plays 3" in out and out.endswith("You lose.\n")
    assert "`step` gave None. Return three things" in play("row:Silent", "1")[2]
    assert "Let `__init__` take those" in play("row:Bare", "1")[2]


def test_a_new_process_neither_imports_mindspore_nor_compiles(play):
    play("tictactoe --second", [])
    script = """
import atexit, sys
from msrl_core.cli import main
atexit.register(lambda: print("mindspore" in sys.modules))
main(["play", "tictactoe", "--second"])
"""
    done = subprocess.run([sys.executable, "-c", script], input="", capture_output=True, text=True, check=True)
    assert "The search plays" in done.stdout and done.stdout.endswith("False\n") and not done.stderr

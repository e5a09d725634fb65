"""The exploitability of a policy in PettingZoo's Leduc hold'em, by OpenSpiel's exact best response.

PettingZoo's game is RLCard's, which is not OpenSpiel's `leduc_poker`: `differences` finds where. So its whole tree is
played out here with stacked decks, and given to OpenSpiel as an extensive-form game. The best response remembers the
betting, which PettingZoo's observations show only as two counts of chips.
"""

# mypy: disable-error-code="import-untyped"

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pettingzoo
import pyspiel
from open_spiel.python import policy as policies
from open_spiel.python.algorithms import exploitability

from msrl_core.arrays import Array
from scripts.reference import markdown_table

ACTIONS = ("call", "raise", "fold", "check")
Probabilities = Callable[[Array, Array], Array]
"""Maps a batch of observations and their masks to each action's probability."""


class Tree:
    """Every deal and every line of betting. Player 0 has the small blind. Payoffs are in big blinds.

    Attributes:
        game: The tree as OpenSpiel's game.
        seen: PettingZoo's observation and mask at each information state, by its name.
    """

    def __init__(self) -> None:
        self._env = pettingzoo.make("aec", "classic/leduc_holdem-v4").unwrapped
        self._env.reset(seed=0)
        self._lines, self._numbers = ['EFG 2 R "Leduc" { "small" "big" } ""'], (dict[str, int](), dict[str, int]())
        self.seen: dict[str, tuple[Array, Array]] = {}
        self._chance(
            [(hands, 1 / 15 if hands[0] != hands[1] else 1 / 30) for hands in itertools.product("JQK", repeat=2)]
        )
        self.game = pyspiel.load_efg_game("\n".join(self._lines) + "\n")

    def _chance(self, outcomes: list[tuple[tuple[str, ...], float]], moves: tuple[int, ...] = ()) -> None:
        total = sum(weight for _, weight in outcomes)
        branches = " ".join(f'"{"".join(cards)}" {weight / total:.17f}' for cards, weight in outcomes)
        self._lines.append(f'c "" {len(self._lines)} "" {{ {branches} }} 0')
        for cards, _ in outcomes:
            self._node(cards, moves)

    def _node(self, cards: tuple[str, ...], moves: tuple[int, ...]) -> None:
        """Add the subtree after `moves`. `cards` has each player's rank, and the public one once it has been dealt."""
        env, seats = self._env, self._replay(cards, moves)
        if env.terminations[seats[0]]:
            self._lines.append(f't "" {len(self._lines)} "" {{ {env.rewards[seats[0]]} {env.rewards[seats[1]]} }}')
        elif env.env.game.public_card and len(cards) == 2:
            self._chance([((*cards, rank), 2 - cards.count(rank)) for rank in "JQK" if cards.count(rank) < 2], moves)
        else:
            player, shown = seats.index(env.agent_selection), env.observe(env.agent_selection)
            name = f"{cards[player]}{''.join(cards[2:])}-{''.join(map(str, moves))}"
            seen = self.seen.setdefault(name, (shown["observation"], shown["action_mask"]))
            assert np.array_equal(seen[0], shown["observation"]), "an observation shows more than its player may know"
            legal = np.flatnonzero(shown["action_mask"]).tolist()
            branches = " ".join(f'"{ACTIONS[action]}"' for action in legal)
            number = self._numbers[player].setdefault(name, len(self._numbers[player]) + 1)
            self._lines.append(f'p "" {player + 1} {number} "{name}" {{ {branches} }} 0')
            for action in legal:
                self._node(cards, (*moves, action))

    def _replay(self, cards: tuple[str, ...], moves: tuple[int, ...]) -> list[str]:
        """Play `moves` with these cards, and return the agents in the order of their blinds."""
        env = self._env
        env.reset()
        game, seats = env.env.game, sorted(env.possible_agents, key=lambda agent: agent != env.agent_selection)
        deck = game.dealer.deck + [player.hand for player in game.players]
        drawn = [deck.pop([card.rank for card in deck].index(rank)) for rank in cards]
        for agent, card in zip(seats, drawn, strict=False):
            game.players[env.possible_agents.index(agent)].hand = card
        game.dealer.deck = deck + drawn[2:]  # it is dealt from the end
        for move in moves:
            env.step(move)
        return seats


@functools.cache
def tree() -> Tree:
    """Return the one tree."""
    return Tree()


def exploitability_of(probabilities: Probabilities) -> float:
    """Return the mean over both seats of what a best response gains above the game's value, in big blinds a hand."""
    game, seen = tree().game, tree().seen
    observations, masks = map(np.array, zip(*seen.values(), strict=True))
    chances = dict(zip(seen, np.asarray(probabilities(observations, masks), float), strict=True))
    table = policies.TabularPolicy(game)
    for state, row in zip(table.states, table.action_probability_array, strict=True):
        own = chances[state.information_state_string().split("-", 3)[3]]
        for action in state.legal_actions():
            row[action] = own[ACTIONS.index(state.action_to_string(action))]
        row /= row.sum()
    return exploitability.exploitability(game, table)


def differences() -> dict[str, tuple[Any, Any]]:
    """Return facts about PettingZoo's game, each beside the same for OpenSpiel's `leduc_poker` without suits."""
    games = tree().game, pyspiel.load_game("leduc_poker", {"suit_isomorphism": True})
    uniform = [policies.TabularPolicy(game) for game in games]
    first = [policy.states[0] for policy in uniform]
    distinct = len({np.concatenate(each).tobytes() for each in tree().seen.values()})
    return {
        "Information states": (len(uniform[0].states), len(uniform[1].states)),
        "Distinct observations": (distinct, len(uniform[1].states)),
        "First moves": tuple(", ".join(map(state.action_to_string, state.legal_actions())) for state in first),
        "Largest payoff": (games[0].max_utility(), games[1].max_utility()),
        "Exploitability of random play": tuple(
            round(exploitability.exploitability(*pair), 3) for pair in zip(games, uniform, strict=True)
        ),
    }


if __name__ == "__main__":
    rows = [(name, *map(str, facts)) for name, facts in differences().items()]
    print(markdown_table(("", "PettingZoo, in big blinds", "OpenSpiel's `leduc_poker`, in antes"), rows))

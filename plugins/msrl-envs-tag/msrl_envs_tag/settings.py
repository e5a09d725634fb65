"""Tag's settings. The names and defaults of the game's own are MindSpore RL's."""

from typing import Literal

import attrs

from msrl_core import setting


@attrs.frozen(kw_only=True)
class TagConfig:
    predator_num: int = setting(10, "The number of predators. There is always one prey.", at_least=1, at_most=4096)
    max_timestep: int = setting(100, "The time limit of a game, in steps.", at_least=1, below=2**31)
    map_width: int = setting(100, "The largest x coordinate. The smallest is 0.", at_least=1, below=2**24)
    map_length: int = setting(100, "The largest y coordinate. The smallest is 0.", at_least=1, below=2**24)
    wall_hit_penalty: float = setting(0.1, "The penalty for walking into a wall.", at_least=0)
    catch_reward: float = setting(10.0, "Every predator's reward for a catch.", at_least=0)
    caught_penalty: float = setting(5.0, "The prey's penalty for being caught.", at_least=0)
    step_cost: float = setting(
        0.01, "Each predator's penalty, and the prey's reward, for a step without a catch.", at_least=0
    )
    partially_observation: bool = setting(False, "Let each agent observe only itself and its nearest opponent.")
    device: Literal["cpu", "cuda"] = setting(
        "cpu", "The device that simulates the games. cuda needs the package's `cuda` extra."
    )
    threads: int = setting(
        1,
        "The number of CPU threads that step the environment copies. It does not change the results.",
        at_least=1,
        at_most=256,
    )

"""An environment that spends its time waiting, as a client of a simulator does."""

import time
from typing import Any

from msrl_core.environment import Step
from msrl_core.testing.tasks import Match

SECONDS = 0.005


class Waiting(Match):
    """A toy task in which each step takes 5 ms, and next to no CPU."""

    length = 100

    def step(self, action: Any) -> Step:
        time.sleep(SECONDS)
        return super().step(action)

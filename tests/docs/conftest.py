import math

import pytest

from msrl_core.discovery import installed_registry
from msrl_core.progress import Progress
from msrl_evaluation.evaluator import Evaluator
from msrl_runs.config.settings import RunSettings


def shrunk(budget, most, scale=1):
    """A larger budget stays larger, so that a page can raise a run's total, and a shrunk one stays as it is."""
    return budget if not budget or budget <= most else min(most, int(scale * math.log2(budget)))


CAPS = {
    "steps": lambda steps: shrunk(steps, 1500, 64),
    "updates": lambda updates: shrunk(updates, 100, 4),
    "episodes": lambda episodes: shrunk(episodes, 10),
    "trials": lambda trials: shrunk(trials or 2, 3, 0.5),
    "finalists": lambda _: 1,
    "fresh_seeds": lambda _: 1,
}
"""By the name of a setting, of a run or of any command that has a table in configs."""


def briefly(evaluate, self, episodes, max_steps=None, watch=None, summed=()):
    """Frames are dear. Other episodes get time to end, since only then do they have a `win_rate`."""
    return evaluate(self, min(episodes, 2), 10 if watch else 200, watch, summed)


@pytest.fixture
def small_budgets(monkeypatch):
    """Cap every budget, and keep seeds and trials in this process, where the caps hold."""

    def wrap(owner, name, instead):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: instead(original, *args, **kwargs))

    def capping(caps):
        def init(original, self, **settings):
            original(self, **settings)
            for name in caps.keys() & set(dir(self)):
                object.__setattr__(self, name, caps[name](getattr(self, name)))

        return init

    commands = [entry.load_config() for entry in installed_registry().entries("command") if entry.config]
    for settings in (RunSettings, *commands):
        wrap(settings, "__init__", capping(CAPS))
    wrap(Progress, "set_budget", lambda call, self, n, m: call(self, CAPS["steps"](n), CAPS["episodes"](m)))
    wrap(Evaluator, "__call__", briefly)
    monkeypatch.setattr("msrl_deploy_local.pool.is_importable", lambda _: False)
    monkeypatch.setattr("msrl_runs.selection.EVALUATIONS", 2)

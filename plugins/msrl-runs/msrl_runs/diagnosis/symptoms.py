"""The known ways in which a run fails. Each check reads the metrics first, and the longer log only if they are odd."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from msrl_runs.diagnosis.evidence import FEWEST_EPISODES, Evidence

_LEAST_ENTROPY = 0.03
"""Of discrete actions, in nats: one of two is then chosen 199 times in 200."""
_LEAST_DIFFERENTIAL_ENTROPY = -2.0
"""Of each continuous feature: a deviation of 0.03, on the scale from -1 to 1."""
_MOST_DIFFERENTIAL_ENTROPY = 3.0
"""A deviation of 5, at which five of six draws are clipped to a bound."""
_MOST_KL, _MOST_BIAS, _MOST_SATURATION = 1.0, 0.85, 0.99
_MOST_VALUE_LOSS = 300.0
"""In normalised units, where targets have a deviation of a few at most."""


class Symptom(NamedTuple):
    """One thing that went wrong. `name` is its heading in docs/diagnosis.md."""

    name: str
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.name.capitalize()}: {self.evidence} {self.advice}"


def no_reward(run: Evidence) -> Symptom | None:
    """Every episode had the same return, so nothing told one action from another."""
    means = np.concatenate([run.rows(name)[:, 1] for name in ("episode/return", "eval/mean_return")])
    if not run.has_one_score or not len(means) or np.ptp(means) or (run.config["init_from"] and means[0]):
        return None
    if len(run.returns) < FEWEST_EPISODES or np.ptp(run.returns):
        return None
    remedies = _offer(
        run,
        "a denser reward",
        "an easier start (env.curriculum)",
        bonus="algorithm.bonus=rnd",
        hindsight="algorithm.hindsight=true if the task has goals",
    )
    return Symptom(
        "no reward signal",
        f"all {len(run.returns):,} training episodes returned {means[0]:.4g}, so the agent could not tell good "
        "actions from bad ones.",
        f"Check that `step` can give another reward. If it is only rare, try {remedies}.",
    )


def updates_too_large(run: Evidence) -> Symptom | None:
    """Updates replaced the policy instead of improving it."""
    divergences = run.rows("kl")[:, 1]
    if not (jumps := np.count_nonzero(divergences > _MOST_KL)):
        return None
    if not (run.went_badly or (jumps > len(divergences) / 4 and run.has_seen_better())):  # a good run can have a few
        return None
    remedies = _offer(run, learning_rate="a lower algorithm.learning_rate", target_kl="algorithm.target_kl=0.02")
    return Symptom(
        "updates too large",
        f"kl was over {_MOST_KL:g} in {jumps:,} of its {len(divergences):,} rows and reached {divergences.max():.3g}, "
        "where about 0.01 is usual.",
        f"Try {remedies or 'smaller updates'}.",
    )


def entropy_gone(run: Evidence) -> Symptom | None:
    """The policy stopped exploring before it had found anything."""
    entropy, least = run.late("entropy"), _LEAST_DIFFERENTIAL_ENTROPY * run.continuous_features or _LEAST_ENTROPY
    if not entropy < least:
        return None
    jumped = run.rows("kl")[:, 1].max(initial=0) > _MOST_KL
    if not (run.went_badly or (jumped and run.has_seen_better())):
        return None
    steps, values = run.rows("entropy").T
    remedies = _offer(
        run,
        learning_rate="a lower algorithm.learning_rate",
        entropy_weight="a higher algorithm.entropy_weight, such as 0.01",
        target_kl="algorithm.target_kl=0.02",
        temperature="a higher algorithm.temperature or algorithm.target_entropy",
    )
    return Symptom(
        "entropy gone",
        f"the policy had stopped exploring by step {int(steps[values < least][0]):,}, and its entropy ended at "
        f"{entropy:.2g}.",
        f"Try {remedies}.",
    )


def values_diverging(run: Evidence) -> Symptom | None:
    """The critic's estimates have left the range of any return that was seen."""
    if not len(run.rows("episode/return")) or run.settings.get("bonus") or not (most := _largest_value(run)):
        return None
    value, loss = run.late("q_value"), run.late("value_loss")
    margin = 1000 if len(run.rows("temperature")) else 10  # soft values hold an entropy bonus too
    most_loss = _MOST_VALUE_LOSS if run.settings.get("normalize_rewards") else (10 * most) ** 2
    if abs(value) > margin * most and abs(value) > 3 * np.abs(run.rows("q_value")[:3, 1]).min():
        size, evidence = abs(value) / (margin * most), f"q_value ended at {value:.3g}"
        evidence += f", though the rewards seen can add up to about {most:.3g} in size."
    elif loss > most_loss and not run.late("explained_variance") > 0:
        size, evidence = (
            loss / most_loss,
            f"value_loss ended at {loss:.3g}, and the critic explains nothing.",
        )
    else:
        return None
    if size < 10 and run.settings.get("gamma") != 1 and not run.went_badly:  # rewards may cancel within an episode
        return None
    remedies = _offer(
        run,
        learning_rate="a lower algorithm.learning_rate",
        gamma="a lower algorithm.gamma",
        tau="a slower target network (algorithm.tau)",
        layer_norm="algorithm.layer_norm=true",
    )
    return Symptom("values diverging", evidence, f"Try {remedies}.")


def actions_stuck(run: Evidence) -> Symptom | None:
    """Continuous actions stay at one bound, where they have no gradient."""
    warm_up = run.settings.get("learning_starts", 0) / max(0.875 * run.steps, 1)  # its share of a late replayed batch
    if (bias := run.late("action_bias")) > _MOST_BIAS * max(1 - warm_up, 0.6):
        evidence = f"action_bias ended at {bias:.2f}: the policy stays at one bound whatever it observes."
    elif (saturation := run.late("saturation")) > _MOST_SATURATION:
        evidence = f"saturation ended at {saturation:.3f}: every action is at a bound, where it has no gradient."
    elif bias >= 0 and (entropy := run.late("entropy")) > _MOST_DIFFERENTIAL_ENTROPY * run.continuous_features:
        evidence = f"entropy grew to {entropy:.3g}, so nearly every action is clipped to a bound."
    else:
        return None
    if not run.went_badly:
        return None
    remedies = _offer(
        run,
        learning_rate="a lower algorithm.learning_rate",
        learning_starts="a longer warm-up (algorithm.learning_starts)",
        layer_norm="algorithm.layer_norm=true",
    )
    return Symptom(
        "actions stuck at a bound",
        evidence,
        f"Check the bounds of the action space, and try {remedies}.",
    )


def early_peak(run: Evidence) -> Symptom | None:
    """The policy was much better early on than at the end."""
    if (fall := run.fall) is None:
        return None
    remedies = _offer(
        run,
        learning_rate="a lower algorithm.learning_rate or a schedule of it",
        target_kl="algorithm.target_kl=0.02",
        buffer_size="a larger algorithm.buffer_size",
    )
    kept = "The best checkpoint is kept. " if len(run.rows("eval/mean_return")) else ""
    return Symptom(
        "early peak",
        f"the return reached {fall.peak:.4g} at step {fall.step:,}, then fell and stayed near {fall.end:.4g}.",
        f"{kept}For steadier learning, try {remedies or 'smaller updates'}.",
    )


CHECKS: tuple[Callable[[Evidence], Symptom | None], ...] = (
    updates_too_large,
    values_diverging,
    entropy_gone,
    actions_stuck,
    early_peak,
)
"""Causes before their effects. A run with `no_reward` is not given these, which would only be its side effects."""


def _largest_value(run: Evidence) -> float:
    """Return the size of the largest return, or of the discounted sum of the largest mean reward if it went on."""
    returns, lengths = np.abs(run.rows("episode/return")[:, 1]), np.maximum(run.rows("episode/length")[:, 1], 1)
    horizon = 1 / (1 - gamma) if (gamma := run.settings.get("gamma", 1)) < 1 else 1
    return float(max(returns.max(), (returns / lengths).max() * horizon))


def _offer(run: Evidence, *always: str, **remedies: str) -> str:
    """List `always`, and the remedies whose settings the run's algorithm has."""
    offered = [*always, *(text for name, text in remedies.items() if name in run.settings)]
    return ", or ".join(filter(None, [", ".join(offered[:-1]), *offered[-1:]]))

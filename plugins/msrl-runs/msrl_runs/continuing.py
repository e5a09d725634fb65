"""Starting from an earlier run: resuming it, or fine-tuning its weights."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from msrl_core import Algorithm, InputError, Linear, Run, state, value_at
from msrl_core.agent import Trainer
from msrl_core.agent.evaluation import EvalSettings
from msrl_core.core import MSRL
from msrl_core.discovery import installed_registry
from msrl_core.environment import Spaces
from msrl_core.notices import log
from msrl_core.state import Checkpoint
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_runs import unsaved
from msrl_runs.config.curriculum import keeping_pace
from msrl_runs.config.layers import BUDGETS, RECORDED, Table
from msrl_runs.config.run import RunConfig
from msrl_runs.recorder import sync_summary
from msrl_state.tracking.tracker import KEY

__all__ = ["check_playable"]

_MAY_CHANGE = (*BUDGETS, "engine", "checkpoint", "callbacks", "deploy", "eval.stop_at", "env.num_proc", "env.timeout")


def resume_point(run: Run) -> Checkpoint | None:
    """Return the last checkpoint, or None if the run ended before its first and must start again."""
    if saved := run.checkpoints.all("step"):
        return _trainable(saved[-1])
    if (run.directory / "summary.json").exists():
        raise InputError(
            f"The checkpoints of {run.directory} have been removed. Put one back, or remove summary.json to train "
            "from step 0 over this run's logs."
        )
    return None


def resumed_config(run: Run, changed: Table, start: Checkpoint | None) -> RunConfig:
    """Check `changed`, which may differ from the saved config in its budget but not in what is being trained."""
    saved, config = run.config, RunConfig.resolve(changed, installed_registry())
    given_again = {".".join(key.split(".")[:2]) for key in saved[RECORDED].get(unsaved.KEY, ())}
    former = {
        "algorithm": config.algorithm.upgrade(saved["algorithm"]),
        "eval": attrs.asdict(EvalSettings()) | saved["eval"],
    }
    before = _flat(saved | former)
    after = _flat(config.to_json())
    for key, value in after.items():
        locates_data = key.startswith("data.") and key != "data.held_out"  # its fingerprint decides
        if value != before.get(key, value) and not (key.startswith(_MAY_CHANGE) or key in given_again or locates_data):
            raise InputError(
                f"A resumed run cannot change {key} from {before[key]!r} to {value!r}. "
                f"To train on with other settings, start a new run with init_from={run.directory}."
            )
    if start and saved.get("deploy") and not config.deployment:
        raise InputError(
            "The run's environments were saved by workers, so it needs `deploy` to go on. To stay on this machine, "
            "give deploy.address=null."
        )
    unit = next(name for name in BUDGETS if saved.get(name))
    used, budget = start.manifest[unit] if start else 0, after[unit]
    if not budget:
        raise InputError(f"The run's budget is in {unit}. Give the new total as {unit}=N.")
    if budget <= used:
        if budget == saved[unit]:
            sync_summary(run)  # A kill may have come between the last checkpoint and its summary.
        raise InputError(f"The run has done {used:,} {unit} already. Give a higher total, such as {unit}={2 * used}.")
    if start and budget != saved[unit]:
        config.algorithm.config = _refit_schedules(config.algorithm.config, used, saved[unit], budget)
        if config.env:
            curriculum = keeping_pace(config.env.curriculum, saved[unit], budget)
            config = attrs.evolve(config, env=attrs.evolve(config.env, curriculum=curriculum))
    return config


def check_start(source: Run, spaces: Spaces, any_bounds: bool = False) -> None:
    """Refuse to use the weights of `source` in other spaces than they were trained in."""
    trained = Spaces.from_json(source.config[RECORDED]["spaces"])
    if any_bounds and _features(trained.action) == _features(spaces.action):
        trained = attrs.evolve(trained, action=spaces.action)
    try:
        check_spaces(trained, spaces, f"{source.directory} was trained with")
    except InputError as error:
        if source.config["env"]["type"] is None:
            raise InputError(f"{error} Or train that run again with env=NAME: its spaces came from its data.") from None
        raise


def check_playable(run: Run, spaces: Spaces) -> None:
    """Refuse to play `run` in `spaces`. If its action bounds came from data, the environment's may be wider."""
    own, given = Spaces.from_json(run.config[RECORDED]["spaces"]).action, spaces.action
    if run.config["env"]["type"] is None and (own.shape, own.np_dtype, own.is_mixed) == (
        given.shape,
        given.np_dtype,
        given.is_mixed,
    ):
        within = np.all(own.low >= given.low) and np.all(own.high <= given.high)
        spaces = attrs.evolve(spaces, action=own) if within and spaces.mask is None else spaces
    check_start(run, spaces)


def check_spaces(trained: Spaces, spaces: Spaces, source: str, other: str = "this environment") -> None:
    """Refuse `spaces` unless weights for the `trained` ones fit them. `source` and `other` begin the two clauses."""
    for name in ("observation", "action"):
        old, new = getattr(trained, name), getattr(spaces, name)
        if _form(old, name) != _form(new, name):
            raise InputError(
                f"{source} the {name} space {old}, but {other} has {new}. Use an environment with matching spaces."
            )


def load_start(source: Run, msrl: MSRL, trainer: type, algorithm: Algorithm) -> state.State:
    """Give `msrl` the best weights and the normaliser of `source`, and return the rest, which is the `trainer`'s."""
    saved, parts = _trainable(source.checkpoints.find("best")).read("policy"), msrl.tracker.policy_parts()
    try:
        if algorithm.adapts_weights:
            trained = Spaces.from_json(source.config[RECORDED]["spaces"])
            own = state.save(parts)
            found = {name: saved[name] for name in own.keys() & saved.keys() if _is_found_array(name)}
            saved = algorithm.adapt_weights(saved, own, trained, msrl.first_environment.spaces) | found
        # What was found in a part that this run does without, such as an opponent's script, is no weight of its own.
        unused = sorted(name for name in saved.keys() - state.save(parts).keys() if not name.startswith(f"{KEY}/"))
        if unused and getattr(trainer, "trainable_variables", None) is Trainer.trainable_variables:
            raise InputError(f"It has {unused[0]!r}, which this run lacks. Use the settings that it was saved with.")
        state.restore(parts, saved)
    except InputError as error:
        msrl.close()
        raise InputError(f"Cannot start from {source.directory}. {error}") from None
    return {name: saved[name] for name in unused}


class OwnVariables(Callback):
    """Gives a Trainer's own `trainable_variables` the values that the `init_from` run saved for them."""

    def __init__(self, saved: state.State) -> None:
        self._saved = saved

    def begin(self, params: CallbackParam) -> None:
        if self._saved:
            current = state.save(params.vars)
            if unused := sorted(self._saved.keys() - current.keys()):
                raise InputError(f"The init_from run has {unused[0]!r}, which this run lacks. Use the same settings.")
            state.restore(params.vars, current | self._saved)


def _is_found_array(name: str) -> bool:
    """Return whether the tracker found this array in a user's network, such as a fixed random projection."""
    return name.startswith(f"{KEY}/") and not name.startswith(f"{KEY}/@")


def _trainable(checkpoint: Checkpoint) -> Checkpoint:
    """Refuse a checkpoint whose weights a plugin has written in a form of its own."""
    if encoding := checkpoint.manifest.get("encoding"):
        raise InputError(
            f"{checkpoint.path} was written by {encoding.get('package')}, and can only act. "
            "Train from the original run."
        )
    return checkpoint


def _form(space: Any, name: str) -> Any:
    """What weights depend on. The bounds of a continuous observation may differ."""
    return space.assemble(
        (leaf.shape, leaf.is_discrete, (leaf.is_discrete or name == "action") and np.array(leaf.boundary).tolist())
        for leaf in space.leaf_spaces
    )


def _features(action: Any) -> Any:
    """Return how many features an action has, and the bounds of the discrete ones."""
    return action.low.size, action.categories and np.ravel(action.categories.boundary).tolist()


def _refit_schedules(settings: Any, used: int, old: int, new: int) -> Any:
    """Stretch a schedule that spans the whole run, so that no rate stays at zero. Others keep their pace."""
    for name, field in attrs.fields_dict(type(settings)).items():
        schedule, switch = getattr(settings, name), field.metadata.get("needs")
        if not isinstance(schedule, Linear) or (switch and not getattr(settings, switch)):
            continue
        if schedule.fraction == 1:
            change = value_at(schedule, used / old), value_at(schedule, used / new)
            log.info("algorithm.%s is stretched over the new total: it moves from %.3g to %.3g.", name, *change)
        else:
            refitted = attrs.evolve(schedule, fraction=min(schedule.fraction * old / new, 1))
            settings = attrs.evolve(settings, **{name: refitted})
            log.info("algorithm.%s keeps its pace: it goes on from %.3g.", name, value_at(refitted, used / new))
    return settings


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flat(value, f"{key}.") if isinstance(value, Mapping) and not prefix else {prefix + key: value}
    return flat

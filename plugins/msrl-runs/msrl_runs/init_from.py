"""Starts a new run from the weights of another, as `init_from` asks."""

from msrl_core import Algorithm, InputError, Run, state
from msrl_core.agent import Trainer
from msrl_core.core import MSRL
from msrl_core.environment import Spaces
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_runs.config.layers import RECORDED
from msrl_runs.resuming import trainable
from msrl_state.tracking.tracker import KEY


def load_start(source: Run, msrl: MSRL, trainer: type, algorithm: Algorithm) -> state.State:
    """Give `msrl` the best weights and the normaliser of `source`, and return the rest, which is the `trainer`'s."""
    saved, parts = trainable(source.checkpoints.find("best")).read("policy"), msrl.tracker.policy_parts()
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

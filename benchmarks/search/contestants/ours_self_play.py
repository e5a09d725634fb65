"""Plays Connect Four by Gumbel search with an untrained network, in a run of msrl that never learns."""

import tempfile

from benchmarks.speed.contestants.protocol import Clock, Job, compete

_SETTLING = 30  # moves, after which the games are at all stages and each batch size is bound


def play(job: Job, clock: Clock) -> None:
    import msrl_core
    from msrl_core.utils.callback import Callback, CallbackParam

    class Marks(Callback):
        def begin(self, params: CallbackParam) -> None:
            params.trainer.msrl.policy_and_network.widen_range(-1, 1)  # until it learns, its values would all be 0

        def iteration_end(self, params: CallbackParam) -> None:
            if not clock.mark(params.total_steps, 1):
                params.stop()

    settings = {name: job.config[name] for name in ("simulations", "hidden", "network")}
    config = {
        "algorithm": {"type": "alphazero", "random_opening": 0, "learning_starts": job.steps, **settings},
        "env": {"type": "connect-four", "number": job.config["games"]},
        "eval": {"every": 0},
        "preset": False,
        "steps": job.steps,
    }
    with tempfile.TemporaryDirectory(dir=".") as out:
        msrl_core.train(config, out=out, callbacks=[Marks()], progress=False)


if __name__ == "__main__":
    compete(play, ["msrl-algos-alphazero", "mindspore", "numba"], settling=_SETTLING)

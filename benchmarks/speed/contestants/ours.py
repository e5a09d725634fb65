"""msrl, as a user runs it: default engine and threads, with the run directory and every default callback."""

import math
import tempfile
import threading

from benchmarks.speed.contestants.protocol import Clock, Job, compete

_GRACE = 0.25  # seconds


def train(job: Job, clock: Clock) -> None:
    import msrl_core
    from msrl_core.progress import Progress
    from msrl_core.utils.callback import Callback, CallbackParam

    settings = job.config["algorithm"]
    first_update = settings.get("learning_starts", 0) + settings.get("train_every", 0)

    def end_after_this_round(progress: Progress) -> None:
        progress.until = (progress.steps // settings["train_every"] + 1) * settings["train_every"]

    class Marks(Callback):
        def episode_begin(self, params: CallbackParam) -> None:
            # An iteration of replay holds many updates. End the first early, so that they do not count as start-up.
            if params["total_steps"] < first_update:
                params.progress.until = min(params.progress.until, first_update)
            else:  # the hook has done its job, and a run by default has none that hears of each episode
                vars(self)["episode_begin"] = super().episode_begin

        def iteration_end(self, params: CallbackParam) -> None:
            # Replay's very first update comes before the policy has acted, and so before it is compiled.
            if params.total_steps >= first_update and not clock.mark(params.total_steps, params.updates):
                params.stop()
            if clock.start is clock.end and first_update and job.limit < math.inf:
                # With a large network, an iteration of replay would last far beyond the limit.
                timer = threading.Timer(job.limit + _GRACE, end_after_this_round, [params.progress])
                timer.daemon = True
                timer.start()

    with tempfile.TemporaryDirectory(dir=".") as out:
        msrl_core.train(job.config, overrides=[f"steps={job.steps}"], out=out, callbacks=[Marks()], progress=False)


if __name__ == "__main__":
    compete(train, ["msrl-core", "mindspore", "numba"], settling=0)

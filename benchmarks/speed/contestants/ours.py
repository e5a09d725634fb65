"""msrl, as a user runs it: default engine and threads, with the run directory and every default callback."""

from benchmarks.speed.contestants.protocol import Clock, Job, compete


def train(job: Job, clock: Clock) -> None:
    import msrl_core
    from msrl_core.utils.callback import Callback, CallbackParam

    settings = job.config["algorithm"]
    first_update = settings.get("learning_starts", 0) + settings.get("train_every", 0)

    class Marks(Callback):
        def episode_begin(self, params: CallbackParam) -> None:
            # An iteration of replay holds many updates. End the first early, so that they do not count as start-up.
            if params["total_steps"] < first_update:
                params.progress.until = min(params.progress.until, first_update)

        def iteration_end(self, params: CallbackParam) -> None:
            if not clock.mark(params.total_steps, params.updates):
                params.stop()

    msrl_core.train(job.config, overrides=[f"steps={job.steps}"], out="run", callbacks=[Marks()], progress=False)


if __name__ == "__main__":
    compete(train, ["msrl-core", "mindspore", "numba"], settling=0)

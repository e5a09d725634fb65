"""msrl, as a user runs it: default engine and threads, with the run directory and every default callback."""

from benchmarks.speed.contestants.protocol import Clock, Job, compete


def train(job: Job, clock: Clock) -> None:
    import msrl_core
    from msrl_core.utils.callback import Callback, CallbackParam

    class Marks(Callback):
        def iteration_end(self, params: CallbackParam) -> None:
            if not clock.mark(params.total_steps, params.updates):
                params.stop()

    msrl_core.train(job.config, overrides=[f"steps={job.steps}"], out="run", callbacks=[Marks()], progress=False)


if __name__ == "__main__":
    compete(train, ["msrl-core", "mindspore", "numba"], settling=0)

"""Steps the battle simulator with random legal actions. Drawing them is timed too, as it is for SMAX."""

from benchmarks.speed.contestants.protocol import Clock, Job, compete, time_calls


def play(job: Job, clock: Clock) -> None:
    from msrl_envs_smac import BattleSimulator, RandomLegal

    env = BattleSimulator({"name": job.config["env"], "seed": 0, "threads": job.threads or 1}, job.config["copies"])
    env.reset()
    policy = RandomLegal(env)

    def step() -> None:
        env.action[...] = policy()
        env.advance()

    time_calls(step, [()], env.number, clock)


if __name__ == "__main__":
    compete(play, ["msrl-core", "numba"])

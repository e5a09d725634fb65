"""MindSpore RL's worker, for programs that drive their own. Training's workers use shared memory instead."""

import copy
import multiprocessing
import traceback
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from msrl_core.environment.base import Environment
from msrl_core.environment.members import Members
from msrl_core.errors import InputError, TrainingError


class EnvironmentProcess(multiprocessing.Process):
    """Serves `env_num` single environments through three queues, as a daemon.

    If an environment raises, the answer is a `TrainingError` that holds the traceback, and the process ends.

    Args:
        proc_no: Its index among the workers.
        env_num: The length of `envs`.
        envs: The environments, which it never resets unasked.
        actions: Takes one action for each environment, "reset", or None to close them and end.
        observations: Gives, after actions, a list of `(state, reward, done)`.
        initial_states: Gives, after "reset", a list of states.
    """

    def __init__(
        self,
        proc_no: int,
        env_num: int,
        envs: Sequence[Environment],
        actions: Any,
        observations: Any,
        initial_states: Any,
    ) -> None:
        if env_num != len(envs):
            raise InputError(f"env_num is {env_num}, but there are {len(envs)} environments. Give their count.")
        super().__init__(daemon=True)
        self.proc_no, self.env_num, self.envs = proc_no, env_num, list(envs)
        self.actions, self.observations, self.initial_states = actions, observations, initial_states

    def run(self) -> None:
        """Answer each message. A queue sends later, so it is given copies of arrays that an environment may reuse."""
        with closing(Members(self.envs)):
            while (message := self.actions.get()) is not None:
                resetting = isinstance(message, str) and message == "reset"
                answers = self.initial_states if resetting else self.observations
                try:
                    if resetting:
                        answer = [env.reset() for env in self.envs]
                    else:
                        answer = [env.step(action) for env, action in zip(self.envs, message, strict=True)]
                except (Exception, SystemExit):
                    answers.put(TrainingError(f"Environment process {self.proc_no} failed.\n{traceback.format_exc()}"))
                    return
                answers.put(copy.deepcopy(answer))

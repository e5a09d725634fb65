"""The settings of a `deploy` table."""

import re

import attrs

from msrl_core import SettingError, setting
from msrl_core.deployment import DeploySettings


@attrs.frozen(kw_only=True)
class RaySettings(DeploySettings):
    address: str | None = setting(
        None, "The address of a Ray cluster's head node, as host:port. By default a private local Ray is started."
    )
    timeout: float = setting(120.0, "The number of seconds to wait for the cluster to schedule a worker.", above=0)
    step_timeout: float = setting(
        3600.0,
        "The number of seconds that a worker may take for one request, such as a step or a rollout, before the run "
        "stops.",
        above=0,
    )

    def __attrs_post_init__(self) -> None:
        if self.address is not None:
            match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", self.address)
            if not (match and 0 < int(match[1]) < 65536):
                raise SettingError(
                    "address",
                    f"is {self.address!r}. Give the host:port that `ray start --head` printed, or leave it out.",
                )


@attrs.frozen(kw_only=True)
class AsyncSettings(RaySettings):
    chunk: int = setting(
        64,
        "The number of steps that an actor collects in each environment copy per message. Higher values cost less, "
        "but use older weights.",
        at_least=1,
    )


@attrs.frozen(kw_only=True)
class LearnerSettings(RaySettings):
    worker_num: int = setting(
        2, "The number of learners, including the process that you start.", at_least=1, at_most=256
    )
    threads: int = setting(1, "The number of CPUs for each learner.", at_least=1, at_most=1024)

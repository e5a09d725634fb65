"""The settings of a `deploy` table."""

import re

import attrs

from msrl_core import SettingError, setting
from msrl_core.deployment import DeploySettings


@attrs.frozen(kw_only=True)
class RaySettings(DeploySettings):
    address: str | None = setting(None, "The head of a Ray cluster, as host:port. By default a private local Ray.")
    timeout: float = setting(120.0, "Seconds to wait for the cluster to find room for a worker.", above=0)
    step_timeout: float = setting(
        3600.0,
        "Seconds that a worker may take over one order, such as a step or a rollout, before the run stops.",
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
        64, "Steps that an actor takes in each copy between messages. More is cheaper, but staler.", at_least=1
    )


@attrs.frozen(kw_only=True)
class LearnerSettings(RaySettings):
    worker_num: int = setting(2, "Learners. The process that you start is the first.", at_least=1, at_most=256)
    threads: int = setting(1, "CPUs for each learner.", at_least=1, at_most=1024)

"""Registers the distribution policies with msrl."""

from msrl_core import Registry, hookimpl

_POLICIES = {
    "MultiActorSingleLearnerDP": "Actors in lock step, for rollouts. It learns what one process would.",
    "AsyncMultiActorSingleLearnerDP": "Actors that feed replay, or IMPALA, at their own pace.",
    "MultiLearnerDP": "Several learners, which share the copies and the rows of each update.",
    "SingleActorLearnerMultiEnvDP": "Only the environments are remote. It suits every algorithm.",
    "SingleActorLearnerMultiEnvHeterDP": "Another name for SingleActorLearnerMultiEnvDP.",
}


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, summary in _POLICIES.items():
        registry.add("deployment", name, f"msrl_deploy_ray.policies:{name}", summary=summary)

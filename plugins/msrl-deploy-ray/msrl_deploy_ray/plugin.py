"""Registers the distribution policies with msrl."""

from msrl_core import Registry, hookimpl

_POLICIES = {
    "MultiActorSingleLearnerDP": "Synchronous actors for on-policy algorithms. The result equals one process's.",
    "AsyncMultiActorSingleLearnerDP": "Asynchronous actors, for off-policy algorithms and IMPALA.",
    "MultiLearnerDP": "Data-parallel learners, which split the environments and each minibatch.",
    "SingleActorLearnerMultiEnvDP": "Remote environments with a local policy. It works with every algorithm.",
    "SingleActorLearnerMultiEnvHeterDP": "Another name for SingleActorLearnerMultiEnvDP.",
}


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, summary in _POLICIES.items():
        registry.add("deployment", name, f"msrl_deploy_ray.policies:{name}", summary=summary)

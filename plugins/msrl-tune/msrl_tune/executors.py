"""Where trials run: on a cluster, in worker processes, or in this process."""

import contextlib
import functools
from collections.abc import Iterator

from msrl_core import InputError
from msrl_core.deployment import resolve_deployment
from msrl_core.discovery import installed_registry
from msrl_deploy_local.pool import Pool, open_pool, worker_count
from msrl_tune.plan import Plan
from msrl_tune.trial import rehearse


@contextlib.contextmanager
def open_workers(plan: Plan, workers: int | None) -> Iterator[Pool]:
    """Yield workers that have built the config once."""
    rehearsal = functools.partial(rehearse, plan.portable(plan.base))
    if not plan.deploy:
        count = min(worker_count(workers), max(plan.trials, 2 * plan.settings.fresh_seeds))
        with open_pool("trials", count, plan.home, rehearsal, (plan.base, plan.space)) as pool:
            yield pool
        return
    if workers is not None:
        raise InputError("The config has a deploy table, whose worker_num counts the workers. Leave --workers out.")
    table, entries = plan.deploy, installed_registry().entries("deployment")
    one_package = len({entry.package for entry in entries}) == 1  # whose deployments all run jobs alike
    if one_package and isinstance(table, dict) and not (table.get("type") or "distribution_policy" in table):
        table = table | {"type": entries[0].name}
    deployment = resolve_deployment(table)
    with deployment.executor() as executor:
        yield Pool(executor, deployment.config.worker_num).rehearse(rehearsal)

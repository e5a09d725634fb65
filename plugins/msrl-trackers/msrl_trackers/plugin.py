"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, path, summary in (
        ("mlflow", "mlflow_tracker:MLflow", "Logs to MLflow: tracking_uri, experiment, name, tags."),
        ("wandb", "wandb_tracker:WandB", "Logs to Weights & Biases: project, entity, name, group, tags, mode."),
    ):
        registry.add("callback", name, f"msrl_trackers.{path}", summary=summary)

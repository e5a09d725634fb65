"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, path, summary in (
        ("mlflow", "mlflow_tracker:MLflow", "Logs to MLflow. Takes tracking_uri, experiment, name and tags."),
        (
            "wandb",
            "wandb_tracker:WandB",
            "Logs to Weights & Biases. Takes project, entity, name, group, tags and mode.",
        ),
    ):
        registry.add("callback", name, f"msrl_trackers.{path}", summary=summary)

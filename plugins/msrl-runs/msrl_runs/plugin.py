"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl

_BACKENDS = {
    "cli": "cli.application:run",
    "train": "training:train",
    "resume": "training:resume",
    "train_seeds": "seeds:train_seeds",
    "resume_seeds": "seeds:resume_seeds",
    "load": "loading:load",
    "evaluate": "scoring:evaluate",
    "log": "logs:Log",
    "advice": "catalogue:absent_provider",
}
_COMMANDS = {
    "train": ("train:train", "Train an agent."),
    "eval": ("evaluate:evaluate", "Evaluate a trained agent."),
    "diagnose": ("diagnose:diagnose", "Explain why a run learned badly."),
    "list": ("listing:list_names", "List the names that configs can use."),
    "describe": ("describe:describe", "Show settings and their values."),
    "plugins": ("plugins:plugins", "Show the installed packages."),
}


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, target in _BACKENDS.items():
        registry.add("backend", name, f"msrl_runs.{target}")
    diagnosis = "msrl_runs.diagnosis.report:Diagnosis"
    registry.add("callback", "diagnosis", diagnosis, summary="Prints a diagnosis after a bad run.", default=True)
    for name, (target, summary) in _COMMANDS.items():
        registry.add("command", name, f"msrl_runs.cli.{target}", summary=summary)

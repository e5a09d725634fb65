"""`compare`: plays every contestant on the same episodes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing

import attrs

from msrl_compare.lineup import Contestant, Player, Task, line_up, read_contestant
from msrl_compare.results import RETURN, Comparison, Scores
from msrl_core import InputError, Run
from msrl_core.agent import Evaluation
from msrl_core.api import Overrides
from msrl_core.environment import BatchedEnvironment
from msrl_core.errors import explain_failures
from msrl_core.notices import log
from msrl_core.seeding import derive_seed
from msrl_deploy_local.signals import on_interrupt
from msrl_evaluation.agents import BoundAgent
from msrl_evaluation.evaluator import Evaluator
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.layers import Table, read_layers
from msrl_runs.config.plain import unstructure
from msrl_runs.display import progress_display
from msrl_runs.policies import PolicySource, policy_agent, policy_name
from msrl_runs.scoring import open_for_scoring

EPISODES = 100

Contestants = Sequence[PolicySource] | Mapping[str, PolicySource | Sequence[PolicySource]]


@explain_failures()
@on_interrupt()
def compare(
    contestants: Contestants,
    overrides: Overrides = (),
    *,
    episodes: int | None = None,
    checkpoints: Sequence[str] = ("best", "last"),
    seed: int = 0,
    progress: bool = True,
) -> Comparison:
    """Evaluate each contestant's deterministic policy on the same episodes, and return the `Comparison`.

    Args:
        contestants: Runs, folders of runs, functions from one observation to an action (or their paths
            `module:name`), and `random`. A dict names each, and may give it a list of runs.
        overrides: Changes for all of them, as `msrl_core.evaluate` takes. Without a run, they must name `env`.
        episodes: How many each policy plays on each task. By default the override of `eval.episodes`, or else 100.
        checkpoints: Which of each run's checkpoints play. The first stands for the run in differences.
        seed: The random seed of the episodes.
        progress: Whether to show progress on standard error.
    """
    changes, checkpoints = read_layers({}, overrides), [checkpoints] if isinstance(checkpoints, str) else checkpoints
    if not (isinstance(contestants, list | tuple | Mapping) and contestants and checkpoints):
        raise InputError("There is nothing to compare. Give a list of runs, rules as module:function, or random.")
    if not isinstance(changes.get("eval", {}), Mapping):
        raise InputError("eval must be a table. Write, for example, eval.max_steps=500.")
    named = contestants.items() if isinstance(contestants, Mapping) else [(policy_name(c), c) for c in contestants]
    entered = [read_contestant(str(name), source) for name, source in named]
    episodes = changes.get("eval", {}).get("episodes", EPISODES) if episodes is None else episodes
    tasks = line_up(entered, changes, episodes)
    for run in (run for each in entered for run in each.runs):
        for checkpoint in checkpoints:
            run.checkpoints.find(checkpoint)
    scores = _play_all(entered, tasks, checkpoints, _Referee(changes, seed), progress)
    played = ([each for rows in scores for row in rows for each in row.played[number]] for number in range(len(tasks)))
    return Comparison([*map(_with_known_metric, tasks, played)], scores, seed)


def _with_known_metric(task: Task, played: Sequence[Evaluation]) -> Task:
    """A run may have been chosen by a metric that no episode gives, such as a score on held-out logs."""
    settings = task.plan.settings
    if any(settings.metric in each.means for each in played):
        return task
    log.warning("No episode of %s gave %r, so only returns are compared.", task.name, settings.metric)
    return task._replace(plan=task.plan._replace(settings=attrs.evolve(settings, metric=RETURN, mode="max")))


def _play_all(
    contestants: Sequence[Contestant],
    tasks: Sequence[Task],
    checkpoints: Sequence[str],
    referee: "_Referee",
    shown: bool,
) -> list[list[Scores]]:
    """Rules play first, so that a mistake in one shows at once."""
    done, total = 0, sum(len(players) for task in tasks for players in task.players)
    scores = [
        [Scores(each.name, name, each.runs, [[] for _ in tasks]) for name in (checkpoints if each.runs else [""])]
        for each in contestants
    ]
    with progress_display(lambda: (done / total, f"{done} of {total} policies played"), shown) as display:
        for index in sorted(range(len(contestants)), key=lambda index: bool(contestants[index].runs)):
            for number, task in enumerate(tasks):
                for player in task.players[index]:
                    for row in scores[index]:
                        row.played[number].append(referee.play(player, task, row.checkpoint))
                    done += 1
                    display.update()
    return scores


class _Referee:
    """Plays each policy once, in a new environment: one that was played in may remember it, whatever the seed."""

    def __init__(self, changes: Table, seed: int) -> None:
        self._changes, self._seed = changes, seed
        self._played: dict[tuple[Run, int], Evaluation] = {}
        self._starts: dict[str, set[int]] = defaultdict(set)
        self._said: set[str] = set()

    def play(self, player: Player, task: Task, checkpoint: str) -> Evaluation:
        """Return a player's episodes. A run's best checkpoint is often its last, and then plays only once."""
        if not isinstance(run := player.policy, Run):
            return self._play(player, task, checkpoint)
        key = run, run.checkpoints.find(checkpoint).steps
        if key not in self._played:
            self._played[key] = self._play(player, task, checkpoint)
        return self._played[key]

    def _play(self, player: Player, task: Task, checkpoint: str) -> Evaluation:
        _, settings, info_keys, limits = task.plan
        choice, env = self._open(player, settings.episodes)
        with closing(env):
            agent = policy_agent(player.policy, env, self._changes, checkpoint)
            self._check_teams(agent, task)
            keys = tuple(dict.fromkeys((*env.config.get("log_info", ()), *info_keys)))
            evaluator = Evaluator(agent, env, derive_seed(self._seed, "scoring"), keys, paired=True)
            played = evaluator(settings.episodes, settings.max_steps, summed=settings.summed(limits, keys))
        starts = self._starts[repr((choice.entry.name, unstructure(choice.name), unstructure(choice.settings)))]
        starts.add(evaluator.starts)
        if len(starts) > 1:
            self._warn(
                f"{task.name} began differently from the same seed, so the contestants played different episodes. "
                "The intervals still hold, but are wider than need be. `msrl check` shows why."
            )
        if played.unfinished:
            self._warn(f"Episodes of {task.name} were truncated after {max(played.lengths)} steps (eval.max_steps).")
        return played

    def _open(self, player: Player, episodes: int) -> tuple[EnvironmentChoice, BatchedEnvironment]:
        """Unless copies are cheap, one copy plays the episodes in turn, as a user's own loop would."""
        run, asked = player.policy if isinstance(player.policy, Run) else None, "number" in self._changes.get("env", {})
        shared, own = (each if asked else attrs.evolve(each, number=1) for each in (player.env, player.own_env))
        try:
            return shared, open_for_scoring(run, shared, episodes, self._seed)
        except InputError:
            if not run or unstructure(own.table()) == unstructure(shared.table()):
                raise
        env = open_for_scoring(run, own, episodes, self._seed)
        self._warn(f"{run.directory} does not fit the others' environment, so it plays in its own.")
        return own, env

    def _check_teams(self, agent: BoundAgent, task: Task) -> None:
        has_opponents = agent.scored and len(agent.scored) < agent.spaces.action.batch_shape[0]
        if has_opponents and any(not isinstance(each[0].policy, Run) for each in task.players):
            raise InputError(
                f"A run on {task.name} is scored only on the teams that learned, but a rule or random would control "
                "and be scored on all teams. Compare the runs alone."
            )
        if not agent.ranked:
            self._warn(f"Opposed teams learned in {task.name}, so a higher return is not a better agent.")

    def _warn(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning("%s", message)

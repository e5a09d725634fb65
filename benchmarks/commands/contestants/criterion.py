"""When CartPole-v1 counts as solved, for every contestant."""

TASK = "CartPole-v1"
SCORE, EPISODES = 475, 20
"""The greedy policy's mean return over so many episodes."""
EVERY, BUDGET = 2560, 100_000
"""The steps between evaluations, and those that schedules are spread over."""
OVERRIDES = (f"steps={BUDGET}", f"eval.every={EVERY}", f"eval.episodes={EPISODES}", f"eval.stop_at={SCORE}")
"""All this in msrl's terms."""

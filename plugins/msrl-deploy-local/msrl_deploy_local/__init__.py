"""Worker processes on this machine, for environments, seeds and trials."""

MSRL_NAMES_STATE = True

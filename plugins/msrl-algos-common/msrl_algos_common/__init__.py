"""What msrl's neural algorithms share."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

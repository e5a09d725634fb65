"""What msrl's neural algorithms share."""

MSRL_CACHE_GRAPHS = True  # see msrl_core.engine.graph_cache
MSRL_NAMES_STATE = True  # see msrl_core.authorship

"""What msrl's neural algorithms share."""

MSRL_CACHE_GRAPHS = True  # see msrl_core.engine.graph_cache

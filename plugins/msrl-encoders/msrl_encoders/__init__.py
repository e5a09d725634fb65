"""Ready-made encoders for vectors, pictures, grids and sets of entities."""

MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True

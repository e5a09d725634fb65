def get_smac_map_registry():
    return {"3m": {"n_agents": 3, "n_enemies": 3, "limit": 6}, "8m": {"n_agents": 8, "n_enemies": 8, "limit": 12}}

"""DroQ for msrl: Hiraoka et al. 2022, arXiv:2110.02034."""

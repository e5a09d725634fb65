"""PettingZoo's parallel environments as msrl's."""

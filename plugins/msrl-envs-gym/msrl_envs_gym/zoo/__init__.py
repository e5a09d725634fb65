"""PettingZoo's environments as msrl's."""

"""msrl's environments as Gymnasium's and PettingZoo's."""

"""One module for each library. A peer's runs in its own environment, without msrl."""

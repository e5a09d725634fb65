"""One module for each contestant. Each runs in a process of its own, where only its own library is installed."""

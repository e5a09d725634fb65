"""Times what a user waits for: a solved task, a prediction, and each command."""

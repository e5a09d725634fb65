"""Teams: agents that share a policy have one model, which sees them as rows of a batch."""

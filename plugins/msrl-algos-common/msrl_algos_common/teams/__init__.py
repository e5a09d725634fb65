"""Teams: each has one model, which all of its agents share, and which sees them as rows of a batch."""

"""What a run survives, and what that costs."""

"""The sizes and returns of compressed agents, and how exactly exported files act."""

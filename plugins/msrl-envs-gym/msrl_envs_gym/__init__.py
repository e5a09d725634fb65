"""Any Gymnasium environment in msrl."""

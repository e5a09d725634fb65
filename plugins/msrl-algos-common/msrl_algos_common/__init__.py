"""What msrl's neural algorithms share."""

"""Times the environments beside their peers, and calibrates the battle simulator."""

"""Times `msrl compare` on small and large inputs."""

"""Making a run's folder and surroundings ready."""

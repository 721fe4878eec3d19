"""What stands in for the world around a run."""

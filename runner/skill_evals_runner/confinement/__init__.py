"""What a run cannot reach."""

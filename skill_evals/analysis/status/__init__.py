"""Where a result, and a skill over all its results, stands."""

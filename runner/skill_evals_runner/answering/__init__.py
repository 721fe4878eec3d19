"""What a user would take as the result of a run. It is worked out here for every agent."""

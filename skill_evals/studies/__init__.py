"""Ways to make a skill better. Each is composed of experiments, and none has a run loop of its own."""

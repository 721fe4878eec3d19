"""Each folder is one study: a question about a skill that runs answer. `base` is the lifecycle that all share."""

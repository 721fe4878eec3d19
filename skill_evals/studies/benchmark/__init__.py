"""`run` and `triggers`: the skill against its baseline, and its trigger accuracy."""

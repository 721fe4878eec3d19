"""The one answer to "is this the same, and what changed?", for every command that asks."""

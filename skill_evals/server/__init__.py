"""The review server behind `skill-lift view`."""

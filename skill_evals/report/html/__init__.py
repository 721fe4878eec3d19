"""report.html, and the templates that the review server shares with it."""

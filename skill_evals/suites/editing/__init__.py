"""Changes to the user's own suite and trigger files, which keep their dialect, layout and comments."""

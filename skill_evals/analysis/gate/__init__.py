"""What a result is held to, and whether it passes `--strict`."""

"""How one agent runs once: a serializable job in, a transcript out."""

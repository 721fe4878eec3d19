"""Which runs an answer needs. `schedule` is the one function that says so, and the other modules are its parts."""

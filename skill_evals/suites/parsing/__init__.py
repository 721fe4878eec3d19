"""From a file in any dialect to the typed model of a suite."""

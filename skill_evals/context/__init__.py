"""Where a skill lives: its plugin, the files that it links to, and which of them a run is given."""

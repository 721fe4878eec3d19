"""What we refuse to read. Each limit is far above real use, and docs/suites.md states them."""

MB = 1_000_000

FILE_BYTES = 10 * MB
"""One SKILL.md, suite or trigger file."""
NESTING = 64
YAML_EXPANSION = 20 * MB
"""Characters that a YAML file stands for once its aliases are written out."""
ENTRIES = 10_000
"""Cases in a suite, or queries for a skill."""
ASSERTIONS = 1_000
"""In one case."""
WEIGHT = 1_000_000
TREE_BYTES = 200 * MB
"""One skill's files, one plugin's, or one case's fixtures."""
TREE_FILES = 10_000
LINKED_BYTES = 20 * MB
"""The files that a skill links to outside its folder. A link past this is named, and not followed."""
LINKED_FILES = 1_000

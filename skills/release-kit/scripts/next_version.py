"""Prints the version that follows CURRENT_VERSION, given a file with one commit subject a line."""

import sys
from pathlib import Path

major, minor, patch = map(int, sys.argv[1].split("."))
types = [line.partition(":")[0] for line in Path(sys.argv[2]).read_text(encoding="utf-8").splitlines()]
if any(kind.endswith("!") for kind in types):
    print(f"{major + 1}.0.0")
elif any(kind.startswith("feat") for kind in types):
    print(f"{major}.{minor + 1}.0")
else:
    print(f"{major}.{minor}.{patch + 1}")

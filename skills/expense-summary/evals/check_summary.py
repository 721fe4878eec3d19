"""Exit 0 if summary.csv is right for the named case, else 1. What this prints is the evidence."""

import csv
import os
import sys
from pathlib import Path

# Written out rather than computed, so that a fault in the skill's script cannot pass its own check.
EXPECTED = {
    "plain": [["travel", "450.50"], ["software", "96.00"], ["meals", "61.75"], ["TOTAL", "608.25"]],
    "refunds-and-repeats": [["software", "240.00"], ["travel", "180.00"], ["meals", "54.20"], ["TOTAL", "474.20"]],
    "needs-review": [["equipment", "329.00"], ["uncategorized", "80.00"], ["meals", "12.40"], ["TOTAL", "421.40"]],
}

summary = Path(os.environ["SKILL_LIFT_OUTPUTS"], "summary.csv")
if not summary.is_file():
    print("There is no summary.csv.")
    sys.exit(1)

found = [row for row in csv.reader(summary.read_text(encoding="utf-8-sig", errors="replace").splitlines()) if row][1:]
expected = EXPECTED[sys.argv[1]]
print(f"Found {found}." if found == expected else f"Expected {expected}, but found {found}.")
sys.exit(found != expected)

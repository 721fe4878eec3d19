"""Write summary.csv and review.csv from a card export."""

import csv
import sys
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import Path

RECEIPT_NEEDED_FROM = Decimal(75)


def write(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def main(export):
    with Path(export).open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["status"] != "pending"]
    totals, review = defaultdict(Decimal), []
    for row in {row["id"]: row for row in rows}.values():
        amount = Decimal(row["amount"]) * (-1 if row["type"] == "refund" else 1)
        totals[row["category"].strip().lower() or "uncategorized"] += amount
        if amount >= RECEIPT_NEEDED_FROM and row["receipt"] != "yes":
            review.append((row["id"], row["merchant"], row["amount"]))
    total = sum(totals.values())
    ranked = [*sorted(totals.items(), key=lambda item: -item[1]), ("TOTAL", total)]
    write("summary.csv", [("category", "total"), *((name, f"{amount:.2f}") for name, amount in ranked)])
    write("review.csv", [("id", "merchant", "amount"), *review])

    repeated = [name for name, count in Counter(row["id"] for row in rows).items() if count > 1]
    print(f"Total: {total:.2f}")
    print("Repeated:", ", ".join(repeated) or "none")
    print("To review:", ", ".join(row[0] for row in review) or "none")


if __name__ == "__main__":
    main(sys.argv[1])

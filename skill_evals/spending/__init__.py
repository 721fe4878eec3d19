"""What work costs, and whether the budget has room for it."""

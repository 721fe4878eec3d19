"""Plan runs, schedule them within a budget, and resume them."""

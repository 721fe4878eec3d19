"""Make the runs that a plan asks for: schedule them within a budget, store and grade them, and resume them."""

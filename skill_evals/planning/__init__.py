"""What an iteration will measure. Planning spends nothing and writes nothing."""

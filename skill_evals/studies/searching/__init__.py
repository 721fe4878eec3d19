"""What `optimize` and `improve` share: the split, the rounds, the final test, the report and `--apply`."""

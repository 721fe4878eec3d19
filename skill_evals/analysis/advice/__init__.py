"""What to do about a result that is not green, and what that would cost."""

"""Where skills and the files that test them are."""

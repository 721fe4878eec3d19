"""`audit`: whether a suite is any good."""

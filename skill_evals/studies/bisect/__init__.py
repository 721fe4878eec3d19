"""`bisect`: which commit broke a case."""

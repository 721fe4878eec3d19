"""`suggest`: propose edits, measure one on a copy, or apply one."""

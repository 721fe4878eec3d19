"""Searching for a better description, and trying a given one."""

"""Whole commands: each joins suites, experiments, analysis and reports."""

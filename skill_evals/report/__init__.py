"""Markdown, terminal, HTML and JUnit views of an analysis. Nothing here computes a statistic."""

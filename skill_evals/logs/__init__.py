"""Claude Code's own conversation logs, which it keeps under ~/.claude/projects."""

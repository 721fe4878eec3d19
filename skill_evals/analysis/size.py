"""The size of a text in tokens, estimated. No tokenizer would be right for every model."""

CHARS_PER_TOKEN = 4


def tokens_in(text: str) -> int:
    """About how many tokens a model makes of this text."""
    return max(1, len(text) // CHARS_PER_TOKEN) if text else 0

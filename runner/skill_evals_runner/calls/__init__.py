"""What a tool call does, in terms that are the same for every agent. Adapters write them, and grading reads them."""

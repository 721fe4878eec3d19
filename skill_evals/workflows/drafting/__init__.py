"""`init --draft`: a model writes cases, queries and assertions. All of it is a draft until the user approves it."""

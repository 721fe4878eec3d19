"""One module per command: parse options, call one function, print."""

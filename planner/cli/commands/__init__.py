"""One module for each command. It parses options and prints; the work is done in the layers below."""

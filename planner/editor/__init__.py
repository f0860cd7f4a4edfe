"""Tools for writing specs: the formatter and the language server."""

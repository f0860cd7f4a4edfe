"""The lexer and the parser: text to abstract syntax."""

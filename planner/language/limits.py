"""What a spec may not exceed. docs/reference/language.md states each."""

FILE_CHARACTERS = 2_000_000
FILES = 200
NESTING = 200  # brackets, blocks, `not` and `implies` inside one another; walks over these recurse
TERM_DEPTH = 10_000  # each list item, operator and `B[…]` is one level of a term
DIGITS = 4_000  # Python refuses to convert more than 4,300 between text and integer
ERRORS = 20
WARNINGS = 50  # of one kind
CALL_PATTERNS = 200  # past this many for one clause, the flow analysis no longer tells its arguments apart
SEARCHES = 400  # laws and conditions that are compared with every step, for a warning
ROLES = 200

"""Terms and formulas, hash-consed so that equal ones are one object."""

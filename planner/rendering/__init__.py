"""Plans, verdicts and errors as text, pictures and pages. Nothing here prints."""

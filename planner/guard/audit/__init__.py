"""`dylog audit`: holds recorded conversations against a policy."""

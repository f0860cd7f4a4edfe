"""Terms and messages as they travel: JSON, Python values, the envelope and FIPA ACL."""

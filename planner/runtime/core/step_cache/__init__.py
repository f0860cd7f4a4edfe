"""A cache of the step function, for servers that take the same steps with other values many times."""

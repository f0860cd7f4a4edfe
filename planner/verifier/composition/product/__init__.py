"""The asynchronous product of the roles: its states and transitions."""

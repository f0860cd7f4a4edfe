"""Why a request from outside is turned away."""


class Refusal(Exception):
    """`status` is that of HTTP. The reason goes to the caller, so it holds no value of any conversation."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status

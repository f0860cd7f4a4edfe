"""Puts a guard's session before the tools of an agent framework. Each module needs its framework's extra."""


def failure(error: BaseException) -> dict[str, bool]:
    """How to record what a tool has raised. As on an MCP server it is an error, unless the tool was cut off."""
    is_cut_off = isinstance(error, TimeoutError | ConnectionError) or not isinstance(error, Exception)
    return {"lost" if is_cut_off else "error": True}

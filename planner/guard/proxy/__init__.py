"""`dylog guard`: an MCP proxy that holds each tool call against a policy."""

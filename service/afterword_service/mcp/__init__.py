"""The MCP server. Needs the `mcp` extra."""

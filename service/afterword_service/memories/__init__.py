"""Reading and changing a user's memories, for the API, the command line and MCP alike."""

"""The interfaces: the library, the server, MCP and the drills."""

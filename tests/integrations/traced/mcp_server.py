"""An MCP server on standard input and output, which exports its own spans."""

from mcp.server import MCPServer

from tests.integrations.traced.exporting import start_exporting

server = MCPServer("archive")


@server.tool()
def search(query: str) -> str:
    """Search the archive."""
    return "No results"


if __name__ == "__main__":
    start_exporting()
    server.run()

"""Uses the Python MCP SDK as its README does, on the server that the argument names."""

import asyncio
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main(server: str) -> None:
    async with stdio_client(StdioServerParameters(command=server)) as (read, write):
        async with ClientSession(read, write) as session:
            await session.initialize()
            await session.list_tools()


asyncio.run(main(sys.argv[1]))

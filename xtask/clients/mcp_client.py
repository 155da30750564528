"""Uses the Python MCP SDK as its README does, on the server that the argument names."""

import asyncio
import importlib.util
import sys

# The package's own `__init__` imports its web server too, which nearly doubles the time of a run.
if package := importlib.util.find_spec("mcp"):
    sys.modules["mcp"] = importlib.util.module_from_spec(package)


async def main(server: str) -> None:
    from mcp.client.session import ClientSession
    from mcp.client.stdio import StdioServerParameters, stdio_client

    async with stdio_client(StdioServerParameters(command=server)) as (read, write):
        async with ClientSession(read, write) as session:
            await session.initialize()
            print(await session.list_tools())


asyncio.run(main(sys.argv[1]))

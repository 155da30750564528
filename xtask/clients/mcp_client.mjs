// @ts-check
// Uses the TypeScript MCP SDK as its README does, on the server that the argument names.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

// The default is a minute.
const options = { timeout: 20_000 };
const client = new Client({ name: "client", version: "1.0.0" });
try {
  await client.connect(new StdioClientTransport({ command: process.argv[2] }), options);
  console.log(await client.listTools({}, options));
} catch (error) {
  console.error(error);
  process.exitCode = 1;
} finally {
  await client.close();
}
// An application ends when its work is done, and a child that is still alive then is a leak.
process.exit();

import { type DatabaseInfo, listDatabases } from "../../kv/mod.ts";
import type { CommandDefinition } from "../command.ts";
import { print, printJson } from "../output/stdout.ts";
import { alignColumns, formatCount, formatSize, printable, say } from "../output/terminal.ts";
import { parseServerAddress } from "../stores/address.ts";
import { openServer } from "../stores/open.ts";
import { UsageError } from "../usage_error.ts";

const NOTES = { "ok": "", "damaged": "damaged", "newer-format": "made by a newer kvkit" };

export const databasesCommand: CommandDefinition = {
  usage: "databases <server>",
  about: "list the Deno KV databases on Valkey or Upstash",
  examples: ["valkey://localhost", "upstash://eu1-example.upstash.io --json"],
  options: [],
  onlyReads: true,
  async run({ json, limits }, _flags, operand: string) {
    const address = parseServerAddress(operand, "databases");
    if (operand.includes("#")) {
      throw new UsageError("databases takes a server's URL, without #NAME");
    }
    using server = await openServer(address, { limits });
    const databases = await listDatabases(server.client, limits);
    if (json) await printJson({ ok: true, databases });
    else if (databases.length > 0) await print(drawTable(databases), limits.signal);
    else say(`${address.name} has no Deno KV database.`);
    return true;
  },
};

function drawTable(databases: DatabaseInfo[]): string[] {
  const hasSizes = databases.some(({ bytes }) => bytes !== undefined);
  return alignColumns([
    ["name", "entries", "messages", hasSizes ? "size" : "", ""],
    ...databases.map(({ name, entries, messages, bytes, status }) => [
      printable(name),
      formatCount(entries),
      formatCount(messages),
      bytes === undefined ? "" : formatSize(bytes),
      NOTES[status],
    ]),
  ]);
}

import { Option } from "commander";
import { writeWholeFile } from "../../kv/export/write_whole_file.ts";
import type { CommandDefinition, Session } from "../command.ts";
import { checkOutput } from "../files.ts";
import { AT, notEmpty, REDIS_KEYS } from "../flags.ts";
import type { OutputKind } from "../json_input.ts";
import { formatKey, type Key } from "../keys.ts";
import { describeExpiry } from "../output/expiry.ts";
import { print, printJson, writeOut } from "../output/stdout.ts";
import { pluralize, say } from "../output/terminal.ts";
import type { Bytes, Details } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

const LABEL_WIDTH = 9;

export const getCommand: CommandDefinition<{ output?: string }> = {
  usage: "get <store> <key>",
  about: "show one key, with its type and expiry",
  examples: [
    `./app.db '["users",42]'`,
    `./app.db '["avatars",42]' -o avatar.png`,
    "valkey://localhost user:42 --json",
  ],
  options: [
    new Option("-o, --output <file>", "write a blob, text or bytes to this file; - is stdout")
      .argParser(notEmpty),
    AT,
    REDIS_KEYS,
  ],
  onlyReads: true,
  // Piped into `set`, the report of a failure must not pass for a value.
  failureJson: { kvkit: "failure" satisfies OutputKind },
  async run(session, { output }, operand: string, key: string) {
    const { json, limits } = session;
    const onProgress = output === "-" ? undefined : limits.onProgress;
    using store = storeAt(operand, { ...session, limits: { ...limits, onProgress } });
    const at = store.at(key);
    const missing = new Error(`${store.name} has no key ${formatKey(at.key)}`);
    if (output === undefined) {
      const entries = await at.get();
      if (entries.length === 0) throw missing;
      const lines = json
        ? [entries[0].json()]
        : entries.flatMap((one) => ["", ...describe(at.key, one)]).slice(1);
      await print(lines, limits.signal);
      return true;
    }
    if (output !== "-") await checkOutput(output, operand);
    else if (json || Deno.stdout.isTerminal()) {
      throw new UsageError("-o - writes raw bytes: redirect them, and leave out --json");
    }
    const content = await at.getContent();
    if (!content) throw missing;
    if (output !== "-") await save(session, content, output);
    else for await (const bytes of content) await writeOut(bytes, limits.signal);
    return true;
  },
};

function describe(key: Key, { type, expiresAt, text }: Details): string[] {
  const expires = expiresAt === "unknown"
    ? "unknown: a remote does not reveal it"
    : expiresAt === undefined
    ? "never"
    : describeExpiry(expiresAt);
  return Object.entries({ key: formatKey(key), type, expires, value: text() })
    .flatMap(([label, value]) =>
      value.split("\n").map((line, index) => (index > 0 ? "" : label).padEnd(LABEL_WIDTH) + line)
    );
}

async function save({ json }: Session, content: Bytes, path: string): Promise<void> {
  await writeWholeFile(path, content, { gzip: false });
  const { size } = await Deno.stat(path);
  if (json) await printJson({ ok: true, size });
  else say(`${pluralize(size, "byte")} written to ${path}.`);
}

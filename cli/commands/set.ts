import { Option } from "commander";
import { unlessAborted } from "../../core/promises.ts";
import type { CommandDefinition } from "../command.ts";
import { openInput } from "../files.ts";
import { notEmpty, REDIS_KEYS, wholeNumber } from "../flags.ts";
import { formatKey } from "../keys.ts";
import { describeExpiry } from "../output/expiry.ts";
import { printJson } from "../output/stdout.ts";
import { say } from "../output/terminal.ts";
import type { SetFlags } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

export const setCommand: CommandDefinition<SetFlags & { file?: string; type?: string }> = {
  usage: "set <store> <key> [value]",
  about: "set one key to JSON, or to what get --json printed; - is stdin",
  examples: [
    `./app.db '["users",42]' '{"name":"Ada"}'`,
    `./app.db '["users",42]' - < edited.json`,
    `./app.db '["avatars",42]' --file avatar.png --type image/png`,
  ],
  options: [
    new Option("--file <file>", "store this file's bytes, on Deno KV as a blob; - is stdin")
      .argParser(notEmpty),
    new Option("--type <media-type>", "the blob's type, such as image/png"),
    new Option("--expire-in <ms>", `a new expiry, or "never" (default: the key keeps its own)`)
      .argParser((text) => text === "never" ? text : wholeNumber(text)),
    REDIS_KEYS,
  ],
  async run(session, { file, type, expireIn }, operand: string, key: string, value) {
    const { json, limits } = session;
    if (file !== undefined && value !== undefined) {
      throw new UsageError("Give a value or --file, not both");
    }
    if (file === undefined && type !== undefined) throw new UsageError("--type goes with --file");
    using store = storeAt(operand, { ...session, ifMissing: "create" });
    const at = store.at(key);
    const { replaced, expiresAt, expiryUnknown } = file === undefined
      ? await at.set(await valueText(value, limits.signal), { expireIn })
      : await at.setContent(await openInput(file), { expireIn, type });
    if (expiryUnknown) {
      say(
        "A remote does not reveal expiry, so any that the key had is gone; --expire-in sets one.",
      );
    }
    if (json) await printJson({ ok: true, count: 1, replaced, expiresAt });
    else {
      const expiry = expiresAt === undefined ? "" : ` It expires ${describeExpiry(expiresAt)}.`;
      say(`${replaced ? "Replaced" : "Added"} ${formatKey(at.key)}.${expiry}`);
    }
    return true;
  },
};

async function valueText(value: string | undefined, signal: AbortSignal): Promise<string> {
  const isPiped = value === "-" || (value === undefined && !Deno.stdin.isTerminal());
  const text = isPiped ? await readStdin(signal) : value;
  // No text usually means an unset shell variable, or that the command before the pipe failed.
  if (!text) throw new UsageError(`There is no value: give JSON, or --file. Empty text is '""'`);
  return text;
}

async function readStdin(signal: AbortSignal): Promise<string> {
  const bytes = await unlessAborted(new Response(Deno.stdin.readable).bytes(), signal);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).trim();
  } catch {
    throw new UsageError("The value is not UTF-8; --file - stores bytes");
  }
}

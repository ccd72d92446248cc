import { Option } from "commander";
import { backupHistory } from "../../kv/backup/history.ts";
import { type KeyVersion, listVersions } from "../../kv/mod.ts";
import type { CommandDefinition, Session } from "../command.ts";
import { formatKey, parseKvKey } from "../keys.ts";
import { describeHistory } from "../output/history.ts";
import { print, printJson } from "../output/stdout.ts";
import { describeValues, type Held, valueJson, valuesJson } from "../output/value_changes.ts";
import { formatTime, parseTime } from "../time.ts";

interface Period {
  from?: Date;
  to?: Date;
}

export const historyCommand: CommandDefinition<Period> = {
  usage: "history <backup> [key]",
  about: "show the time that a backup covers and its changes, or each version of a key",
  examples: ["app.backup --from '2h ago'", `app.backup '["orders",1042]'`, "app.backup --json"],
  options: [
    new Option("--from <time>", "leave out what is earlier").argParser((text) => parseTime(text)),
    new Option("--to <time>", "leave out what is later").argParser((text) => parseTime(text)),
  ],
  onlyReads: true,
  async run(session, period, path: string, key?: string) {
    if (key !== undefined) return await showVersions(session, path, parseKvKey(key), period);
    const history = backupHistory(path, period);
    const ageSeconds = Math.max(0, Date.now() - history.to.getTime()) / 1000;
    if (session.json) await printJson({ ok: true, ageSeconds, ...history });
    else await print(describeHistory(history), session.limits.signal);
    return true;
  },
};

async function showVersions(
  { json, limits: { signal } }: Session,
  path: string,
  key: Deno.KvKey,
  { from, to }: Period,
): Promise<boolean> {
  let previous: KeyVersion | undefined;
  let shown = 0;
  for await (const version of listVersions(path, key)) {
    signal.throwIfAborted();
    const [before, after] = [version.kind === "added" ? undefined : previous, held(version)];
    previous = version;
    if (version.at < from! || version.at > to!) continue;
    const lines = json
      ? [(shown > 0 ? "," : '{"ok":true,"versions":[') + versionJson(version, before, after)]
      : [headOf(version), ...describeValues(before, after)];
    shown++;
    if (!await print(lines, signal)) return true;
  }
  if (shown === 0) {
    throw new Error(
      `${path} has no version of ${formatKey(key)}${previous ? " in that time" : ""}`,
    );
  }
  if (json) await print(["]}"]);
  return true;
}

function held(version: KeyVersion): Held {
  return version.kind === "deleted" ? undefined : version;
}

function headOf({ at, kind, expiresAt }: KeyVersion): string {
  const expiry = new Date(expiresAt ?? NaN).toJSON()
    ? `, to expire at ${formatTime(new Date(expiresAt!))}`
    : "";
  return `${formatTime(at)}  ${kind}${expiry}`;
}

function versionJson(version: KeyVersion, before: Held, after: Held): string {
  const changes = before && after && valuesJson(before, after);
  return JSON.stringify({ ...version, value: after && valueJson(after.value), changes });
}

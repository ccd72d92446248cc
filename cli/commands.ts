// What each command does, once its arguments are parsed. None prints its result.
import { existsSync } from "node:fs";
import type { BulkOptions, MultiResult, Progress } from "../core/bulk/types.ts";
import { copy } from "../copy.ts";
import * as bulk from "../kv/mod.ts";
import { type Address, isDenoKv, parseAddress } from "./address.ts";
import { type Flags, kvSelector, redisSelector } from "./flags.ts";
import { openKv, openRedis } from "./open_store.ts";
import { agrees, formatCount, say } from "./terminal.ts";
import { UsageError } from "./usage_error.ts";
import { writeWholeFile } from "../kv/backup/write_whole_file.ts";

export interface Context {
  flags: Flags;
  options: BulkOptions & { signal: AbortSignal };
}

export type Outcome = MultiResult<Deno.KvKey | string> & {
  deleted?: number;
  dryRun?: true;
};

export async function count({ flags, options }: Context, store: string): Promise<Outcome> {
  const address = parseAddress(store);
  if (isDenoKv(address)) {
    const selector = kvSelector(flags);
    using kv = await openKv(address, options);
    return { ok: true, count: await bulk.count(selector, { ...options, kv }) };
  }
  const selector = redisSelector(flags);
  const client = await openRedis(address, options);
  const counting = selector ? client.count(selector, options) : client.countAll(options);
  return { ok: true, count: await counting };
}

export async function exportTo({ flags, options }: Context, store: string): Promise<Outcome> {
  const [address, selector, { output }] = [kvAddress(store, "export"), kvSelector(flags), flags];
  if (flags.json && !output) throw new UsageError("--json needs -o: stdout carries the backup");
  using kv = await openKv(address, options);
  if (output && address.kind === "file" && isSameFile(output, address.location)) {
    throw new UsageError("The output file is the store itself");
  }
  let count = 0;
  const onProgress = (progress: Progress) => {
    count = progress.done;
    if (output) options.onProgress?.(progress);
  };
  const backup = bulk.exportEntries(selector, { ...options, kv, onProgress });
  if (output) await writeWholeFile(output, backup);
  else await backup.pipeTo(Deno.stdout.writable, { preventAbort: true });
  return { ok: true, count };
}

export async function importFrom(context: Context, store: string, path: string): Promise<Outcome> {
  const { flags: { overwrite, expireIn }, options } = context;
  const address = kvAddress(store, "import");
  if (path !== "-" && !existsSync(path)) throw new Error(`${path} does not exist`);
  if (path !== "-" && Deno.statSync(path).isDirectory) throw new Error(`${path} is a folder`);
  const { readable } = path === "-" ? Deno.stdin : await Deno.open(path);
  using kv = await openKv(address, { ...options, create: true });
  return await bulk.importEntries(readable, { ...options, kv, overwrite, expireIn });
}

export async function copyBetween(context: Context, from: string, to: string): Promise<Outcome> {
  const { flags, flags: { overwrite, expireIn }, options } = context;
  const [source, destination] = [parseAddress(from), parseAddress(to)];
  const asSource = { ...options, tokenVariable: "KVKIT_FROM_TOKEN" } as const;
  const asDestination = { ...options, tokenVariable: "KVKIT_TO_TOKEN", create: true } as const;
  if (isDenoKv(source) !== isDenoKv(destination)) {
    throw new UsageError("copy goes from Deno KV to Deno KV, or among Valkey and Upstash");
  }
  if (isDenoKv(source)) {
    const selector = kvSelector(flags);
    using reader = await openKv(source, asSource);
    using writer = await openKv(destination, asDestination);
    return await copy(reader, writer, { ...options, selector, overwrite, expireIn });
  }
  if (expireIn !== undefined) {
    throw new UsageError("--expire-in is for Deno KV; Redis keys keep their TTL");
  }
  const selector = redisSelector(flags);
  const reader = await openRedis(source, asSource);
  const writer = await openRedis(destination, asDestination);
  return await copy(reader, writer, { ...options, selector, overwrite });
}

export async function pull(context: Context, from: string, to: string): Promise<Outcome> {
  const { flags, flags: { allowEmpty, expireIn }, options } = context;
  const [source, destination, selector] = [parseAddress(from), parseAddress(to), kvSelector(flags)];
  if (source.kind !== "remote" || destination.kind !== "file") {
    throw new UsageError("pull goes from an http(s) KV Connect URL to a file; copy does the rest");
  }
  requireWayToAsk(flags);
  using remote = await openKv(source, { ...options, tokenVariable: "KVKIT_FROM_TOKEN" });
  using existing = existsSync(destination.location) ? await openKv(destination, options) : null;
  const count = existing ? await bulk.count(selector, { ...options, kv: existing }) : 0;
  const plan = `${keys(count)} of ${destination.name} will be replaced from ${source.name}`;
  if (!await proceeds(context, plan)) return { ok: true, count, dryRun: true };
  using kv = existing ?? await openKv(destination, { ...options, create: true });
  const pullOptions = { ...options, kv, allowEmpty, expireIn };
  return await bulk.replaceLocalDataWithRemote(remote, [selector], pullOptions);
}

export async function wipe(context: Context, store: string): Promise<Outcome> {
  const { flags, options } = context;
  const address = parseAddress(store);
  requireWayToAsk(flags);
  using kv = isDenoKv(address) ? await openKv(address, options) : null;
  const client = kv ? null : await openRedis(address, options);
  const count = await (kv ? bulk.countAll({ ...options, kv }) : client!.countAll(options));
  const plan = `All ${keys(count)} of ${address.name} will be deleted`;
  if (!await proceeds(context, plan)) return { ok: true, count, dryRun: true };
  return await (kv ? bulk.wipe({ ...options, kv }) : client!.wipe(options));
}

function kvAddress(store: string, command: string): Address {
  const address = parseAddress(store);
  if (isDenoKv(address)) return address;
  throw new UsageError(`${command} is for Deno KV; Valkey and Upstash have count, copy and wipe`);
}

function isSameFile(a: string, b: string): boolean {
  return existsSync(a) && Deno.realPathSync(a) === Deno.realPathSync(b);
}

function keys(count: number): string {
  return `${formatCount(count)} ${count === 1 ? "key" : "keys"}`;
}

function requireWayToAsk({ yes, dryRun }: Flags): void {
  if (yes || dryRun || (Deno.stdin.isTerminal() && Deno.stderr.isTerminal())) return;
  throw new UsageError("There is no terminal to ask on: add --yes, or --dry-run to only look");
}

/** Shows the plan. False for a dry run; a refusal by the user is an error. */
async function proceeds({ flags, options }: Context, plan: string): Promise<boolean> {
  say(`${plan}.`);
  if (flags.dryRun) return false;
  if (flags.yes || await agrees(options.signal)) return true;
  throw new Error("Nothing was changed");
}

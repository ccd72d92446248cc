import { existsSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { Operation } from "../core/bulk/operation.ts";
import type { RedisBulk } from "../core/redis/types.ts";
import type { BulkOptions } from "../core/bulk/types.ts";
import { connect } from "../kv/store/connect.ts";
import { requireKv } from "../kv/store/options.ts";
import type { Address } from "./address.ts";

/** The variable that holds one end's own token or password, where a command has two ends. */
export type TokenVariable = "KVKIT_FROM_TOKEN" | "KVKIT_TO_TOKEN";

export interface OpenOptions extends Pick<BulkOptions, "signal" | "timeout"> {
  create?: boolean;
  tokenVariable?: TokenVariable;
}

export async function openKv(address: Address, options: OpenOptions): Promise<Deno.Kv> {
  requireKv();
  if (address.kind === "file") return await openFile(address, options);
  // Deno takes the token from this variable alone, as the store is opened.
  const usual = Deno.env.get("DENO_KV_ACCESS_TOKEN");
  Deno.env.set("DENO_KV_ACCESS_TOKEN", requiredToken("DENO_KV_ACCESS_TOKEN", options));
  try {
    return await opening(address, options, (operation) => connect(address.location, operation));
  } finally {
    if (usual) Deno.env.set("DENO_KV_ACCESS_TOKEN", usual);
    else Deno.env.delete("DENO_KV_ACCESS_TOKEN");
  }
}

async function openFile({ location, name }: Address, { create }: OpenOptions): Promise<Deno.Kv> {
  const exists = existsSync(location);
  if (!exists && !create) throw new Error(`${name} does not exist`);
  try {
    if (exists) checkTables(location, create);
    return await Deno.openKv(location);
  } catch (cause) {
    throw new Error(`${name} cannot be opened as a Deno KV file: ${(cause as Error).message}`);
  }
}

/** `Deno.openKv` would add its tables to an empty file, or to another program's database. */
function checkTables(path: string, mayBeEmpty = false): void {
  const sqlite = new DatabaseSync(path, { readOnly: true });
  try {
    const tables = sqlite.prepare("SELECT name FROM sqlite_master").all().map(({ name }) => name);
    if (tables.includes("queue_running") || (mayBeEmpty && tables.length === 0)) return;
    throw new Error(tables.length === 0 ? "it is empty" : "it is another kind of SQLite database");
  } finally {
    sqlite.close();
  }
}

/** The clients are loaded on demand, so that work on Deno KV does not wait for them. */
export async function openRedis(address: Address, options: OpenOptions): Promise<RedisBulk> {
  if (address.kind === "upstash") {
    const { UpstashRedis } = await import("../upstash/mod.ts");
    const token = requiredToken("UPSTASH_REDIS_REST_TOKEN", options);
    const auth = { type: "BEARER", token } as const;
    return new UpstashRedis({ baseURL: address.location, auth, timeout: options.timeout });
  }
  const { Valkey } = await import("../valkey/mod.ts");
  const password = ownToken(options);
  const login = password ? { password } : {};
  const node = new Valkey(address.location, login);
  // One node of a cluster would count, copy or wipe only its own share of the keys.
  const hello = await opening(
    address,
    options,
    (operation) => operation.request(() => node.call("hello")),
  );
  const fields = hello as string[];
  if (fields[fields.indexOf("mode") + 1] !== "cluster") return node;
  node.disconnect();
  return new Valkey.Cluster([address.location], { redisOptions: login });
}

function opening<Result>(
  { name }: Address,
  { signal, timeout }: OpenOptions,
  work: (operation: Operation<Deno.KvKey>) => Promise<Result>,
): Promise<Result> {
  return new Operation<Deno.KvKey>({ signal, timeout }).run(work).catch(({ cause }) => {
    throw new Error(`${name}: ${cause.message}`);
  });
}

function ownToken({ tokenVariable }: OpenOptions): string | undefined {
  return tokenVariable && Deno.env.get(tokenVariable)?.trim();
}

function requiredToken(usualVariable: string, options: OpenOptions): string {
  const token = ownToken(options) || Deno.env.get(usualVariable)?.trim();
  if (token) return token;
  const names = [usualVariable, options.tokenVariable].filter(Boolean).join(" or ");
  throw new Error(`Set ${names} to the store's token`);
}

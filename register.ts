/**
 * Makes `Deno.openKv()` open the store whose address is in KVKIT_STORE, so that an app or a library
 * moves to Valkey or Upstash with no edit. `Deno.openKv(address)` then takes every address that
 * kvkit's `openKv` does. Paths and ":memory:" stay Deno's, and so does `Deno.openKv()` while the
 * variable is unset or empty.
 *
 * Import it before any module that opens a store, or preload it:
 *
 * ```sh
 * KVKIT_STORE=valkey://localhost#shop deno run -NE --preload jsr:@scope/kvkit/register main.ts
 * ```
 *
 * A store on a server needs no `--unstable-kv`: without it, this module defines `Deno.Kv`,
 * `Deno.KvU64`, `Deno.AtomicOperation` and `Deno.KvListIterator`. A client is loaded only when an
 * address needs it. A worker has a `Deno` of its own, and must import this module too.
 *
 * @module
 */
import { KvU64 } from "./kv/database/codec/built_ins.ts";
import { AtomicOperation } from "./kv/database/atomic_operation.ts";
import { EngineKv } from "./kv/database/engine_kv.ts";
import { ListIterator } from "./kv/database/list_iterator.ts";
import { DEFAULT_STORE, type OpenDefault } from "./kv/database/default_store.ts";
import { isUrl } from "./kv/address/parse_address.ts";
import { KV_IS_OFF } from "./kv/bulk/options.ts";
import { openKv } from "./kv/open_kv.ts";

const openDenos: typeof Deno.openKv = Deno.openKv ??
  (() => Promise.reject(new TypeError(KV_IS_OFF)));

/** Read at each call, since an app may load its .env file after this module. */
const storeInEnvironment = () => Deno.env.get("KVKIT_STORE")?.trim() || undefined;

async function openAnywhere(path?: string): Promise<Deno.Kv> {
  const address = path ?? storeInEnvironment();
  return await (typeof address === "string" && isUrl(address) ? openKv : openDenos)(address);
}

const openDefault: OpenDefault = (options) => {
  const address = storeInEnvironment();
  return address === undefined ? undefined : openKv(address, options);
};

function define(members: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(members)) {
    Object.defineProperty(Deno, name, {
      value,
      writable: true,
      enumerable: true,
      configurable: true,
    });
  }
}

if (!Deno.Kv) define({ Kv: EngineKv, KvU64, AtomicOperation, KvListIterator: ListIterator });
define({ openKv: Object.assign(openAnywhere, { [DEFAULT_STORE]: openDefault }) });

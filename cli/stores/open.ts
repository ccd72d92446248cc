// Opens stores with the command's limits, and with tokens from the environment.
import * as library from "../../kv/address/open_store.ts";
import type { Address } from "./address.ts";
import { openReadOnly } from "./read_only.ts";
import type { Limits, OpenOptions } from "./store.ts";

export type OpenServer = library.OpenServer;
type OpenStore = library.OpenStore;

const TOKEN_VARIABLES: Partial<Record<Address["kind"], string>> = {
  remote: "DENO_KV_ACCESS_TOKEN",
  upstash: "UPSTASH_REDIS_REST_TOKEN",
};

export async function openServer(address: Address, access: OpenOptions): Promise<OpenServer> {
  return await library.openServer(address, optionsFor(address, access));
}

/** `openLive` opens what is neither a backup nor an export. */
export async function openStore(
  address: Address,
  access: OpenOptions,
  openLive: typeof library.openStore = library.openStore,
): Promise<OpenStore> {
  // A store that may be created is one to write to, which a backup or an export cannot be.
  const kv = access.ifMissing ? undefined : await openReadOnly(address, access);
  if (kv) return { kv, [Symbol.dispose]: () => kv.close() };
  return await openLive(address, optionsFor(address, access));
}

function optionsFor(address: Address, access: OpenOptions): library.OpenStoreOptions {
  const { limits: { signal, timeout }, ifMissing, tokenVariable } = access;
  const usual = address.token ? undefined : TOKEN_VARIABLES[address.kind];
  const variables = [tokenVariable, usual].filter((name) => name !== undefined);
  const secret = variables.map((name) => Deno.env.get(name)?.trim()).find(Boolean);
  if (usual && !secret) {
    throw new Error(`Set ${variables.reverse().join(" or ")} to the store's token`);
  }
  return { signal, timeout, ifMissing, secret };
}

/** A Deno KV store that is opened when first needed. */
export class LazyKv implements Disposable {
  readonly #address: Address;
  readonly #access: OpenOptions;
  readonly #cleanUp = new DisposableStack();
  #opened?: Promise<OpenStore>;

  constructor(address: Address, access: OpenOptions) {
    this.#address = address;
    this.#access = access;
  }

  /** The options for a library call on the store. */
  async open(): Promise<Limits & { kv: Deno.Kv }> {
    this.#opened ??= openStore(this.#address, this.#access).then((one) => this.#cleanUp.use(one));
    return { ...this.#access.limits, kv: (await this.#opened).kv };
  }

  /** Runs work that may create the store. If the work fails, no empty store is left behind. */
  async write<Result extends object>(work: () => Promise<Result>): Promise<Result> {
    let succeeded = false;
    try {
      const result = await work();
      succeeded = !("ok" in result) || result.ok === true;
      return result;
    } finally {
      // If the clean-up fails too, the user still needs the first error.
      if (!succeeded) await this.#opened?.then((one) => one.undoCreation?.()).catch(() => {});
    }
  }

  [Symbol.dispose](): void {
    this.#cleanUp.dispose();
  }
}

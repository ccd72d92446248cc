// Opens stores with the command's limits, and with tokens from the environment.
import * as library from "../../kv/address/open_store.ts";
import type { Address } from "./address.ts";
import { openReadOnly } from "./read_only.ts";
import type { OpenOptions } from "./store.ts";

export type OpenServer = library.OpenServer;
export type OpenStore = library.OpenStore;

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

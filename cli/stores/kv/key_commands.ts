// get, set and delete on Deno KV.
import { readValue } from "../../../kv/export/read_entry.ts";
import {
  deleteEntry,
  getBlob,
  getEntry,
  setBlob,
  setEntry,
  type SetEntryResult,
} from "../../../kv/mod.ts";
import { expiryOfSet, isOutputOfGet, notJson, parseJson } from "../../json_input.ts";
import { formatKey, parseKvKey } from "../../keys.ts";
import { UsageError } from "../../usage_error.ts";
import type { Bytes, Details, KeyCommands, SetFlags } from "../store.ts";
import { toDetails } from "./format_entry.ts";
import type { LazyKv } from "../open.ts";

export class KvKeyCommands implements KeyCommands {
  readonly key: Deno.KvKey;
  readonly #store: LazyKv;

  constructor(store: LazyKv, text: string) {
    this.#store = store;
    this.key = parseKvKey(text);
    if (this.key.length === 0) throw new UsageError("A key has at least one part");
  }

  async get(): Promise<Details[]> {
    const { entry, blob } = await getEntry(this.key, await this.#store.open());
    return [entry, blob].filter((one) => one !== undefined).map(toDetails);
  }

  async getContent(): Promise<Bytes | undefined> {
    const { key } = this;
    const options = await this.#store.open();
    const { entry, blob } = await getEntry(key, options);
    const content = blob && await getBlob(key, options);
    if (content || !entry) return content?.stream();
    const { value } = entry;
    if (typeof value === "string" || value instanceof Uint8Array) {
      return new Blob([value as BlobPart]).stream();
    }
    throw new Error(`${formatKey(key)} holds neither a blob, text nor bytes; --json prints it`);
  }

  set(json: string, flags: SetFlags): Promise<SetEntryResult> {
    const { value, expiresAt: printed } = readInput(json);
    const expiresAt = expiryOfSet(flags, printed);
    return this.#store.write(async () =>
      await setEntry(this.key, value, { ...await this.#store.open(), expiresAt })
    );
  }

  setContent(content: Bytes, flags: SetFlags & { type?: string }): Promise<SetEntryResult> {
    return this.#store.write(async () => {
      const options = await this.#store.open();
      const { blob } = await getEntry(this.key, options);
      const given = expiryOfSet(flags);
      const expiresAt = given === undefined ? blob?.expiresAt : given ?? undefined;
      const expireIn = expiresAt && Math.max(1, expiresAt - Date.now());
      await setBlob(this.key, content, { ...options, type: flags.type, expireIn });
      return { replaced: blob !== undefined, expiresAt };
    });
  }

  async delete({ dryRun }: { dryRun?: boolean }): Promise<boolean> {
    return await deleteEntry(this.key, { ...await this.#store.open(), dryRun });
  }
}

function readInput(text: string): { value: unknown; expiresAt?: unknown } {
  try {
    const json = parseJson(text);
    if (!isOutputOfGet(json, "kv-entry")) return { value: json };
    return { value: readValue(json.value), expiresAt: json.expiresAt };
  } catch (error) {
    // JSON.parse's own message quotes the value, which may be a secret.
    throw error instanceof SyntaxError ? notJson() : new UsageError((error as Error).message);
  }
}

// KV Connect does not tell whether a commit without a reply was applied. A receipt does: it is a
// key that the commit checks and writes. So at most one copy of the commit can pass, and whoever
// writes the key first, the commit or the call that has given up on it, decides for good.
import type { Load } from "../../../core/bulk/batch.ts";
import { chunk } from "../../../core/chunk.ts";
import { retry } from "../../../core/retry.ts";
import type { Backend, Check, Commit, Mutation } from "../../database/backend.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { decodeValue } from "../../database/codec/value.ts";
import { isLocked, lostReply } from "../../database/errors.ts";
import type { KvOperation } from "../options.ts";
import { lookUp } from "../read/get_many.ts";
import { RECEIPT_PREFIX } from "../read/read_page.ts";
import { valueFor } from "./write_job.ts";

/** No server is assumed to delay a request for longer than this. A killed call's receipts expire. */
const LIFETIME_MS = 600_000;
const LONGEST_CLEAN_UP_MS = 5000;
/** Few enough for a store with low limits. */
const DELETES_PER_COMMIT = 10;
/** The value that says that no commit was applied. */
const VOID = 0;

/** The room that a receipt takes in a commit, by each of the store's limits. */
export const RECEIPT_LOAD: Load = { count: 1, bytes: 200, keyBytes: 60 };

/** One commit's receipt. Its key serves one commit after another. */
export class Receipt {
  readonly check: Check;
  readonly #store: Backend;
  readonly #number: number;
  readonly #issuedAt = Date.now();

  constructor(store: Backend, check: Check, number: number) {
    this.check = check;
    this.#store = store;
    this.#number = number;
  }

  /** Unless the commit `signs`, the receipt only keeps it from landing once it has been voided. */
  addTo({ checks, mutations, enqueues }: Commit, signs: boolean): Commit {
    return {
      checks: [...checks, this.check],
      mutations: signs ? [...mutations, this.#set(this.#number)] : mutations,
      enqueues,
    };
  }

  /** The commit that passes only if the signed one has not, and then keeps that one out. */
  toVoid(): Commit {
    return { checks: [this.check], mutations: [this.#set(VOID)], enqueues: [] };
  }

  /** The key's versionstamp, and whether it is that of the commit that this receipt was for. */
  async read(operation: KvOperation): Promise<{ versionstamp: string | null; isSigned: boolean }> {
    const [entry] = await lookUp(this.#store, operation, [this.check.key]);
    if (!entry && Date.now() - this.#issuedAt > LIFETIME_MS) {
      throw new Error("Its receipt may have expired");
    }
    const isSigned = entry !== undefined && decodeValue(entry) === this.#number;
    return { versionstamp: entry?.versionstamp ?? null, isSigned };
  }

  #set(number: number): Mutation {
    const value = valueFor(this.#store, number);
    return { type: "set", key: this.check.key, value, expireIn: LIFETIME_MS };
  }
}

/** The receipts of one bulk call, which are deleted when it ends. */
export class Receipts {
  /** The keys to delete. */
  readonly written = new Set<ByteText>();
  readonly #store: Backend;
  readonly #free: Check[] = [];
  #issued = 0;

  constructor(store: Backend, operation: KvOperation) {
    this.#store = store;
    operation.atEnd(() =>
      Promise.all(
        chunk([...this.written], DELETES_PER_COMMIT)
          .map((keys) => removeOwnKeys(store, operation, keys)),
      )
    );
  }

  issue(): Receipt {
    const check = this.#free.pop() ??
      { key: RECEIPT_PREFIX + encodeKey([crypto.randomUUID()]), versionstamp: null };
    return new Receipt(this.#store, check, ++this.#issued);
  }

  /** Lets another commit use the receipt's key, which now has `versionstamp`. */
  reuse({ check: { key } }: Receipt, versionstamp: string | null): void {
    this.#free.push({ key, versionstamp });
    if (versionstamp !== null) this.written.add(key);
  }
}

/** Deletes keys that a call wrote for its own use, also after a fault and through a lock or a 5xx. */
export async function removeOwnKeys(
  store: Backend,
  operation: KvOperation,
  keys: ByteText[],
): Promise<void> {
  const forMs = Math.min(operation.timeout * 1000, LONGEST_CLEAN_UP_MS);
  const when = (error: unknown) => isLocked(error) || lostReply(error) !== undefined;
  await retry(async () => {
    let failure: unknown;
    await operation.cleanUp(() => store.commit(deleting(keys)).catch((error) => failure = error));
    if (failure) throw failure;
  }, { when, forMs }).catch(() => {});
}

export function deleting(keys: ByteText[]): Commit {
  return { checks: [], mutations: keys.map((key) => ({ type: "delete", key })), enqueues: [] };
}

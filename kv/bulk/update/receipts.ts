import { getMany } from "../read/get_many.ts";
import type { KvOperation } from "../options.ts";
import { removeOwnKey } from "../write/commit.ts";

const PREFIX = "kvkit-update";
/** If the process is killed, its receipts remove themselves after this long. */
const LIFETIME_MS = 24 * 3600 * 1000;

/** A mark that one commit writes along with its changes. */
export interface Receipt extends Disposable {
  addTo(atomic: Deno.AtomicOperation): void;
  wasWritten(): Promise<boolean>;
}

export function isReceiptKey(key: Deno.KvKey): boolean {
  return key[0] === PREFIX && key.length === 3;
}

/**
 * A remote commit whose reply was lost is repeated, and the repeat fails its checks on the first's
 * own writes. The entries cannot tell that from a conflict, since the app may have written the same
 * value, or written since. A receipt can. Each key is reused once its commit is settled.
 */
export class UpdateReceipts implements AsyncDisposable {
  readonly #kv: Deno.Kv;
  readonly #operation: KvOperation;
  readonly #run = crypto.randomUUID();
  readonly #keys: Deno.KvKey[] = [];
  readonly #free: Deno.KvKey[] = [];
  #issued = 0;

  constructor(kv: Deno.Kv, operation: KvOperation) {
    this.#kv = kv;
    this.#operation = operation;
  }

  issue(): Receipt {
    const number = ++this.#issued;
    const key = this.#free.pop() ?? this.#keys[this.#keys.push([PREFIX, this.#run, number]) - 1];
    return {
      addTo: (atomic) => void atomic.set(key, number, { expireIn: LIFETIME_MS }),
      wasWritten: async () => (await getMany(this.#kv, this.#operation, [key]))[0].value === number,
      [Symbol.dispose]: () => void this.#free.push(key),
    };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#keys.map((key) => removeOwnKey(this.#kv, this.#operation, key)));
  }
}

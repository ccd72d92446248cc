import type { Arithmetic, Backend, Check, Commit, Enqueue, Mutation } from "./backend.ts";
import { BaseOperation } from "./base_operation.ts";
import { checkBackoffSchedule, checkCommit, checkDelay, checkExpireIn } from "./check_limits.ts";
import { COMMIT_VERSIONSTAMP } from "./codec/built_ins.ts";
import { encodeKey } from "./codec/encode_key.ts";
import { decodeValue, deserialize, encodeValue, serialize } from "./codec/value.ts";
import type { StoredValue } from "./codec/stored.ts";

export type EnqueueOptions = Parameters<Deno.Kv["enqueue"]>[1];

const VERSIONSTAMP = /^[0-9a-f]{20}$/i;

export class AtomicOperation extends BaseOperation implements Deno.AtomicOperation {
  readonly #backend: () => Backend;
  readonly #checks: Deno.AtomicCheck[] = [];
  readonly #mutations: PendingMutation[] = [];
  readonly #enqueues: PendingEnqueue[] = [];

  /** `backend` throws once the store is closed. */
  constructor(backend: () => Backend) {
    super();
    this.#backend = backend;
  }

  /** What `atomic` would send. */
  static commitOf(atomic: AtomicOperation): Commit {
    return {
      checks: atomic.#checks.map(toCheck),
      mutations: atomic.#mutations.map(toMutation),
      enqueues: atomic.#enqueues.map(toEnqueue),
    };
  }

  check(...checks: Deno.AtomicCheck[]): this {
    for (const { key, versionstamp } of checks) this.#checks.push({ key, versionstamp });
    return this;
  }

  mutate(...mutations: Deno.KvMutation[]): this {
    for (const mutation of mutations) {
      const { type, key, value, expireIn } = mutation as Omit<PendingMutation, "value"> & {
        value: unknown;
      };
      if (!["set", "delete", "sum", "min", "max"].includes(type)) {
        throw new TypeError("Invalid mutation type");
      }
      if (type === "delete") {
        if (value) throw new TypeError("Invalid mutation 'delete' with value");
        this.delete(key);
      } else if (!Object.hasOwn(mutation, "value")) {
        throw new TypeError(`Invalid mutation '${type}' without value`);
      } else if (type === "set") this.set(key, value, { expireIn: expireIn ?? undefined });
      else this.#add(type, key, value);
    }
    return this;
  }

  set(key: Deno.KvKey, value: unknown, options?: { expireIn?: number }): this {
    checkExpireIn(options?.expireIn);
    return this.#add("set", key, value, options?.expireIn);
  }

  delete(key: Deno.KvKey): this {
    this.#mutations.push({ type: "delete", key });
    return this;
  }

  enqueue(value: unknown, options?: EnqueueOptions): this {
    const [delay, keysIfUndelivered] = [options?.delay ?? 0, options?.keysIfUndelivered ?? []];
    const backoffSchedule = options?.backoffSchedule;
    checkDelay(delay);
    if (backoffSchedule !== undefined) checkBackoffSchedule(backoffSchedule);
    this.#enqueues.push({ payload: serialize(value), delay, keysIfUndelivered, backoffSchedule });
    return this;
  }

  async commit(): Promise<Deno.KvCommitResult | Deno.KvCommitError> {
    const backend = this.#backend();
    const commit = AtomicOperation.commitOf(this);
    checkCommit(commit);
    const outcome = await backend.commit(commit);
    return typeof outcome === "string" ? { ok: true, versionstamp: outcome } : { ok: false };
  }

  [Symbol.for("Deno.privateCustomInspect")](): string {
    return describeOperation(this.#checks, this.#mutations, this.#enqueues);
  }

  #add(type: PendingMutation["type"], key: Deno.KvKey, value: unknown, expireIn?: number): this {
    this.#mutations.push({ type, key, value: encodeValue(value), expireIn });
    return this;
  }
}

/** The commit that `fill` describes with Deno's own methods. */
export function buildCommit(fill: (atomic: Deno.AtomicOperation) => unknown): Commit {
  const atomic = new AtomicOperation(() => {
    throw new TypeError("This operation only describes a commit");
  });
  fill(atomic);
  return AtomicOperation.commitOf(atomic);
}

function toCheck({ key, versionstamp = null }: Deno.AtomicCheck): Check {
  if (
    versionstamp !== null && (typeof versionstamp !== "string" || !VERSIONSTAMP.test(versionstamp))
  ) {
    throw new TypeError("Invalid check: invalid versionstamp");
  }
  return { key: encodeKey(key), versionstamp: versionstamp && versionstamp.toLowerCase() };
}

function toMutation({ type, key, value, expireIn }: PendingMutation): Mutation {
  if (type === "set" && Array.isArray(key) && key[key.length - 1] === COMMIT_VERSIONSTAMP) {
    return { type: "set-stamped", key: encodeKey(key.slice(0, -1)), value: value!, expireIn };
  }
  return { type, key: encodeKey(key), value, expireIn } as Mutation;
}

function toEnqueue(message: PendingEnqueue): Enqueue {
  return { ...message, keysIfUndelivered: message.keysIfUndelivered.map(encodeKey) };
}

/** As in Deno, a value is read when it is added, and a bad key is found only by `commit`. */
interface PendingMutation {
  type: "set" | "delete" | Arithmetic;
  key: Deno.KvKey;
  value?: StoredValue;
  expireIn?: number;
}

type PendingEnqueue = Omit<Enqueue, "keysIfUndelivered"> & {
  keysIfUndelivered: Deno.KvKey[];
};

/** What `console.log` shows of an atomic operation: the calls that built it, as Deno shows them. */
function describeOperation(
  checks: Deno.AtomicCheck[],
  mutations: PendingMutation[],
  enqueues: PendingEnqueue[],
): string {
  const lines = [
    ...checks.map((check) => call("check", [], check)),
    ...mutations.map(({ type, key, value, expireIn }) =>
      call(type, value ? [key, decodeValue(value)] : [key], { expireIn })
    ),
    ...enqueues.map(({ payload, delay, keysIfUndelivered, backoffSchedule }) =>
      call("enqueue", [deserialize(payload)], {
        delay: delay || undefined,
        keysIfUndelivered: keysIfUndelivered.length > 0 ? keysIfUndelivered : undefined,
        backoffSchedule,
      })
    ),
  ];
  return `AtomicOperation${lines.map((line) => `\n  ${line}`).join("") || " (empty)"}`;
}

function call(name: string, operands: unknown[], options: object): string {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const all = given.length > 0 ? [...operands, Object.fromEntries(given)] : operands;
  return `${name}(${all.map((one) => Deno.inspect(one, { breakLength: Infinity })).join(", ")})`;
}

import { kindOf } from "../../../../core/failure.ts";
import { Limiter } from "../../../../core/limiter.ts";
import { KvStoreError } from "../../../database/kv_store_error.ts";
import type { Database } from "../database.ts";

// On one connection, every other call waits behind the replies that are in flight.
const SCRIPT_BYTES = 16_000_000;
const PLAIN_BYTES = 4_000_000;
/** On Upstash each read counts at its largest possible size, and this holds back no small one. */
const UPSTASH_SCRIPT_BYTES = 128_000_000;

/** Bounds the bytes of the replies that are in flight. */
class ReadBudget extends Limiter {
  #fault?: { error: unknown };

  get isIdle(): boolean {
    return this.hasRoom(Infinity);
  }

  /**
   * In an outage, waiting reads fail together with the first, so that they do not time out one by
   * one.
   */
  override holding<Result>(bytes: number, read: () => Promise<Result>): Promise<Result> {
    const known = this.#fault;
    return super.holding(bytes, () => {
      if (this.#fault !== known) throw this.#fault!.error;
      return read().catch((error) => {
        if (kindOf(error) === "fault" && !(error instanceof KvStoreError)) this.#fault = { error };
        throw error;
      });
    });
  }
}

/**
 * Scripts read small values, and plain commands large ones. With a budget for each kind of read, no
 * get waits for pages, and no small value for large ones.
 */
export type Budgets = Record<"smallGets" | "largeGets" | "smallPages" | "largePages", ReadBudget>;

const shared = new WeakMap<object, Budgets>();

/** A client's databases share them, except on a cluster, where a dead node must hold up no other. */
export function budgetsOf(database: Database): Budgets {
  const { client, isCluster, isUpstash } = database.store;
  const owner = isCluster ? database : client;
  const scriptBytes = isUpstash ? UPSTASH_SCRIPT_BYTES : SCRIPT_BYTES;
  const budgets = shared.get(owner) ?? {
    smallGets: new ReadBudget(scriptBytes),
    largeGets: new ReadBudget(PLAIN_BYTES),
    smallPages: new ReadBudget(scriptBytes),
    largePages: new ReadBudget(PLAIN_BYTES),
  };
  shared.set(owner, budgets);
  return budgets;
}

import { kindOf } from "../../../../core/failure.ts";
import { Limiter } from "../../../../core/limiter.ts";
import { KvStoreError } from "../../../database/kv_store_error.ts";
import type { Database } from "../database.ts";

/** On one connection, every other call waits behind the replies that are in flight. */
const IN_FLIGHT_BYTES = { scripts: 16_000_000, plain: 4_000_000 };
/**
 * On Upstash each read counts at its largest possible size, so this is high enough not to hold back
 * small ones.
 */
const UPSTASH_IN_FLIGHT_BYTES = 128_000_000;

/** Bounds the bytes of the replies that are in flight. */
export class ReadBudget extends Limiter {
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

/** No get waits for pages, and no small value, which a script reads, waits for large ones. */
type Budgets = Record<"gets" | "pages", { scripts: ReadBudget; plain: ReadBudget }>;

const shared = new WeakMap<object, Budgets>();

/** A client's databases share them, except on a cluster, where a dead node must hold up no other. */
export function budgetsOf(database: Database): Budgets {
  const { client, isCluster, isUpstash } = database.store;
  const owner = isCluster ? database : client;
  if (!shared.has(owner)) shared.set(owner, { gets: pair(isUpstash), pages: pair(isUpstash) });
  return shared.get(owner)!;
}

function pair(isUpstash: boolean): Budgets["gets"] {
  return {
    scripts: new ReadBudget(isUpstash ? UPSTASH_IN_FLIGHT_BYTES : IN_FLIGHT_BYTES.scripts),
    plain: new ReadBudget(IN_FLIGHT_BYTES.plain),
  };
}

import { countEvent } from "../../../../core/telemetry/tracer.ts";
import { KvStoreError } from "../../../database/kv_store_error.ts";
import type { Settings } from "../../../database/settings.ts";
import type { Ticket } from "../lua/receipts.ts";

/** A sequence of numbered writes, of which one at most is in flight. See lua/receipts.ts. */
export interface Lane {
  id: string;
  writes: number;
}

/**
 * What the server has confirmed to a handle, and so must still have. A new one replaces it after
 * each rollback.
 */
export interface KnownState extends Pick<Ticket, "acknowledged" | "databaseId"> {
  /** Where the acknowledged write came among the server's replies. */
  order: number;
}

/** The client's side of the receipts: its lanes, and its latest write that was acknowledged. */
export class Receipts {
  known: KnownState = { order: 0 };
  readonly #settings: Settings;
  readonly #freeLanes: Lane[] = [];
  #replies = 0;
  #rollback?: KvStoreError;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** A lane for one write, until it is given back. */
  takeLane(): Lane {
    const lane = this.#freeLanes.pop() ?? { id: crypto.randomUUID(), writes: 0 };
    lane.writes++;
    return lane;
  }

  giveBack(lane: Lane): void {
    this.#freeLanes.push(lane);
  }

  /** Without a lane, it is for a script that leaves no receipt. */
  ticket(lane?: Lane, wants: Ticket["wants"] = ""): Ticket {
    const { acknowledged, databaseId } = this.known;
    return { lane: lane?.id ?? "", number: lane?.writes ?? 0, acknowledged, databaseId, wants };
  }

  /** Remembers the database's id. Finding another id later counts as a rollback. */
  adopt(databaseId: string): void {
    if (this.#settings.durability === "safe") this.known.databaseId ??= databaseId;
  }

  /**
   * Call it when a write's reply arrives, and call the function that it returns when the write is
   * acknowledged. A server loses its newest writes first, so only the newest is remembered.
   */
  onReply({ id, writes }: Lane, writtenAt: number, isRepeat: boolean): () => void {
    const order = ++this.#replies;
    return () => {
      const { known } = this;
      const mayBeOlder = isRepeat && writtenAt < (known.acknowledged?.writtenAt ?? 0);
      if (this.#settings.durability === "none" || order < known.order || mayBeOlder) return;
      known.order = order;
      known.acknowledged = { lane: id, number: writes, writtenAt };
    };
  }

  /** Reports that the server lacks what was `known`, unless another request has found that first. */
  noteRollback(known: KnownState, databaseId: string): void {
    if (known !== this.known) return;
    this.known = { databaseId, order: 0 };
    const name = JSON.stringify(this.#settings.name);
    const what = databaseId === known.databaseId
      ? `The server has lost commits to the KV database ${name} that it had acknowledged`
      : `The KV database ${name} was removed and made anew, so its earlier commits are lost`;
    this.#rollback = new KvStoreError(
      "ROLLED_BACK",
      `${what}. The read or commit that reports this did not run, and the next will see the ` +
        "data as it is now.",
    );
    countEvent("ROLLED_BACK", this.#settings);
    this.#settings.onError(this.#rollback);
  }

  /** Throws once for each rollback. */
  throwIfRolledBack(): void {
    const rollback = this.#rollback;
    this.#rollback = undefined;
    if (rollback) throw rollback;
  }
}

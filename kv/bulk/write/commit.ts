import { retry } from "../../../core/retry.ts";
import type { Backend, Commit, CommitOutcome } from "../../database/backend.ts";
import { checkCommit } from "../../database/check_limits.ts";
import { brokenLimit, lostReply, wasTurnedAway } from "../../database/errors.ts";
import { KvStoreError } from "../../database/kv_store_error.ts";
import type { KvOperation } from "../options.ts";
import { type Receipt, Receipts } from "./receipts.ts";
import { Throttle } from "./throttle.ts";

const senders = new WeakMap<KvOperation, Sender>();

/**
 * Commits what `build` gives as a request of `operation`, and builds it anew for each try. It gets
 * through a locked file, and through a remote's lost reply without ever landing later.
 *
 * A commit that is `signed` carries a receipt, so it is applied only once, and must leave room for
 * that. Any other must have checks that its first copy fails, or do no harm twice.
 */
export function commit(
  store: Backend,
  operation: KvOperation,
  build: () => Commit,
  { signed = false } = {},
): Promise<CommitOutcome> {
  if (!senders.has(operation)) senders.set(operation, new Sender(store, operation));
  return senders.get(operation)!.commit(build, signed);
}

/** Sends the commits of one bulk call, which all go to one store. */
class Sender {
  readonly #store: Backend;
  readonly #operation: KvOperation;
  readonly #throttle: Throttle;
  readonly #receipts: Receipts;

  constructor(store: Backend, operation: KvOperation) {
    this.#store = store;
    this.#operation = operation;
    this.#throttle = new Throttle(operation, store.file !== undefined);
    this.#receipts = new Receipts(store, operation);
  }

  async commit(build: () => Commit, signed: boolean): Promise<CommitOutcome> {
    if (!signed && this.#store.lostReplies === "settled") return await this.#send(build);
    const hasReceipt = signed || this.#store.lostReplies === "reported";
    let mayBeApplied = false;
    try {
      return await this.#despiteLostReplies(async () => {
        const receipt = hasReceipt ? this.#receipts.issue() : undefined;
        let sent: Commit;
        try {
          if (signed) return await this.#sendSigned(build, receipt!);
          return await this.#send(() => (sent = build(), receipt?.addTo(sent, false) ?? sent));
        } catch (error) {
          const lost = lostReply(error);
          if (!lost) throw error;
          mayBeApplied = true;
          if (!receipt && (lost.ran === "later" || isStamped(sent!))) throwInDoubt(error);
          const versionstamp = receipt && await this.#settle(receipt, lost.ran === "later")
            .catch(throwInDoubt);
          if (versionstamp) return versionstamp;
          mayBeApplied = !signed;
          throw error;
        }
      });
    } catch (error) {
      // That a later try was turned away says nothing about the one whose reply was lost.
      if (mayBeApplied && wasTurnedAway(error)) throwInDoubt(error);
      throw error;
    }
  }

  async #sendSigned(build: () => Commit, receipt: Receipt): Promise<CommitOutcome> {
    const receipts = this.#receipts;
    const { key, versionstamp: checked } = receipt.check;
    const outcome = await this.#send(() => receipt.addTo(build(), true)).catch((error) => {
      if (brokenLimit(error) || wasTurnedAway(error)) receipts.reuse(receipt, checked);
      else receipts.written.add(key);
      throw error;
    });
    if (typeof outcome === "string") {
      receipts.reuse(receipt, outcome);
      return outcome;
    }
    // Deno's own client, or a proxy, may have sent it twice. The second copy fails on the first.
    const { versionstamp, isSigned } = await receipt.read(this.#operation)
      .catch(throwInDoubt);
    if (!isSigned && versionstamp !== checked) {
      // The check that failed may be the receipt's own, whose key has expired or been deleted.
      return await this.#sendSigned(build, receipts.issue());
    }
    receipts.reuse(receipt, versionstamp);
    return isSigned ? versionstamp! : outcome;
  }

  /** Gives the versionstamp of a commit without a reply, or makes sure that it never lands. */
  async #settle(receipt: Receipt, mayStillRun: boolean): Promise<string | undefined> {
    // Without its receipt, a copy that is still on its way could pass. The key then expires.
    if (mayStillRun) this.#receipts.written.delete(receipt.check.key);
    else this.#receipts.written.add(receipt.check.key);
    const outcome = await this.#despiteLostReplies(() => this.#send(() => receipt.toVoid()));
    if (typeof outcome === "string") return undefined;
    const { versionstamp, isSigned } = await receipt.read(this.#operation);
    return isSigned ? versionstamp! : undefined;
  }

  #despiteLostReplies(send: () => Promise<CommitOutcome>): Promise<CommitOutcome> {
    const { timeout, stopped } = this.#operation;
    const when = (error: unknown) => lostReply(error) !== undefined;
    return retry(send, { when, forMs: timeout * 1000, signal: stopped });
  }

  #send(build: () => Commit): Promise<CommitOutcome> {
    return this.#throttle.commit(async () => {
      const commit = build();
      if (!this.#store.native) checkCommit(commit, this.#store.mostChecks);
      return await this.#store.commit(commit);
    });
  }
}

function isStamped({ mutations }: Commit): boolean {
  return mutations.some(({ type }) => type === "set-stamped");
}

function throwInDoubt(cause: unknown): never {
  const message = `A commit was applied once or not at all: ${(cause as Error)?.message}`;
  throw new KvStoreError("OUTCOME_UNKNOWN", message, { cause });
}

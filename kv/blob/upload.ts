import type { Job } from "../../core/bulk/batch.ts";
import { schedule, type Target } from "../../core/bulk/scheduler.ts";
import { readRange } from "../bulk/read/read_page.ts";
import { under } from "../bulk/read/selector.ts";
import { RECEIPT_LOAD } from "../bulk/write/receipts.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import { brokenLimit } from "../database/errors.ts";
import { MAX_COMMIT_BYTES, MAX_MUTATIONS } from "../database/limits.ts";
import { type BlobAccess, commitTo } from "./access.ts";
import { FORMAT, type Head, INLINE_BYTES, PARTS_IN_ONE_COMMIT, seal } from "./layout.ts";
import { discard, ownUploads, storedIds } from "./leftovers.ts";

/** Parts outlive their head by this much. */
const PARTS_GRACE_MS = 1000;
/** The draft of a blob that expires must outlast a slow upload. */
const DRAFT_GRACE_MS = 3_600_000;
/** A new upload leaves so many others alone. Older ones are taken for abandoned. */
const MOST_OTHER_UPLOADS = 4;

export type Description = Pick<Head, "id" | "type" | "expiresAt">;

interface Part extends Job<Deno.KvKey> {
  sealed: Uint8Array;
}

/** Another writer finished first, and cleared this upload away with the other leftovers. */
export class WriteConflict extends Error {}

/** Writes one content, which becomes the blob's in the last commit. */
export class Upload {
  /** True once the store may hold something of it. */
  hasStarted = false;
  readonly #access: BlobAccess;
  readonly #description: Description;
  #size = 0;
  #parts = 0;
  /** The parts that it wrote with the head. Undefined for an upload through a draft. */
  #entriesBelowHead: number | undefined = 0;

  constructor(access: BlobAccess, description: Description) {
    this.#access = access;
    this.#description = description;
  }

  /** `pieces` gives whole parts, and may reuse its buffer. */
  async write(pieces: AsyncGenerator<Uint8Array, void>): Promise<void> {
    const first: Part[] = [];
    for (let next; first.length <= PARTS_IN_ONE_COMMIT && !(next = await pieces.next()).done;) {
      first.push(this.#toPart(next.value));
    }
    if (this.#size <= INLINE_BYTES) {
      const inline = first[0]?.sealed ?? this.#toPart(new Uint8Array()).sealed;
      return await this.#commit((atomic) => this.#addHead(atomic, { inline }));
    }
    if (first.length <= PARTS_IN_ONE_COMMIT) {
      try {
        // The repeat of a lost commit must not bring back parts that are being discarded.
        const unwritten = { key: first[0].key, versionstamp: null };
        await this.#commit(
          (atomic) => this.#addHead(this.#addParts(atomic.check(unwritten), first)),
        );
        this.#entriesBelowHead = first.length;
        return;
      } catch (error) {
        if (!brokenLimit(error)) throw error;
      }
    }
    const { id } = this.#description;
    this.#entriesBelowHead = undefined;
    ownUploads.add(id);
    await this.#writeAsDraft(first, pieces).finally(() => ownUploads.delete(id));
  }

  /** Removes what it replaced and what others abandoned, unless one read shows that there is none. */
  async discardLeftovers(access: BlobAccess): Promise<void> {
    const own = this.#entriesBelowHead;
    if (own !== undefined) {
      const { store, operation, keys } = access;
      const range = { ...under(keys.head), limit: own + 1, reverse: false };
      const found = await readRange(store, operation, range);
      store.release?.(found);
      if (found.length <= own) return;
    }
    await discard(access, await storedIds(access));
  }

  async #writeAsDraft(first: Part[], rest: AsyncGenerator<Uint8Array, void>): Promise<void> {
    const { operation, keys } = this.#access;
    const key = keys.draft(this.#description.id);
    this.hasStarted = true;
    const [others, versionstamp] = await Promise.all([
      storedIds(this.#access),
      commitTo(this.#access, (atomic) => atomic.set(key, null, this.#expiry(DRAFT_GRACE_MS))),
    ]);
    await discard(this.#access, others.slice(MOST_OTHER_UPLOADS));
    const draft = { key, versionstamp: versionstamp! };

    const target: Target<Part> = {
      limits: {
        count: MAX_MUTATIONS,
        bytes: MAX_COMMIT_BYTES - encodeKey(key).length - RECEIPT_LOAD.bytes,
        keyBytes: Infinity,
      },
      send: (parts) =>
        this.#commit((atomic) => this.#addParts(atomic.check(draft), parts)).then(
          () => void (operation.applied += parts.length),
          (reason) => {
            if (parts.length === 1 || !brokenLimit(reason)) throw reason;
            target.limits.count = parts.length >> 1;
            return { jobs: parts, reason };
          },
        ),
    };
    await schedule(operation, target, async (add) => {
      await add(first.splice(0), (part) => part);
      await add(rest, (piece) => this.#toPart(piece));
    });
    await this.#commit((atomic) => this.#addHead(atomic.check(draft).delete(key)));
  }

  async #commit(
    fill: (atomic: Deno.AtomicOperation) => Deno.AtomicOperation,
  ): Promise<void> {
    const { keys } = this.#access;
    this.hasStarted = true;
    if (await commitTo(this.#access, fill)) return;
    throw new WriteConflict(
      keys.error("was written or deleted by another writer meanwhile").message,
    );
  }

  #toPart(piece: Uint8Array): Part {
    const { id } = this.#description;
    const key = this.#access.keys.part(id, this.#parts);
    const sealed = seal(id, this.#parts++, piece);
    this.#size += piece.length;
    return { key, sealed, bytes: sealed.length + 2 * encodeKey(key).length, keyBytes: 0 };
  }

  #addParts(atomic: Deno.AtomicOperation, parts: Part[]): Deno.AtomicOperation {
    for (const { key, sealed } of parts) atomic.set(key, sealed, this.#expiry(PARTS_GRACE_MS));
    return atomic;
  }

  #addHead(atomic: Deno.AtomicOperation, content?: Pick<Head, "inline">): Deno.AtomicOperation {
    const head: Head = { format: FORMAT, size: this.#size, ...this.#description, ...content };
    return atomic.set(this.#access.keys.head, head, this.#expiry(0));
  }

  #expiry(graceMs: number): { expireIn: number } | undefined {
    const { expiresAt } = this.#description;
    if (expiresAt !== undefined) return { expireIn: Math.max(0, expiresAt - Date.now()) + graceMs };
  }
}

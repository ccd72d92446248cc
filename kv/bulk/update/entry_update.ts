import { checkFields, isPlainObject } from "../../../core/arguments.ts";
import type { Job } from "../../../core/bulk/batch.ts";
import { unlessAborted } from "../../../core/promises.ts";
import { buildCommit } from "../../database/atomic_operation.ts";
import type { Backend, Check, Commit, Mutation } from "../../database/backend.ts";
import { checkCommit } from "../../database/check_limits.ts";
import { copyKey } from "../../database/codec/copy_input.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import { type ByteText, Encoding } from "../../database/codec/stored.ts";
import type { KvOperation } from "../options.ts";
import type { Expiring } from "../read/decode_entries.ts";
import { toSet, type WriteJob } from "../write/write_job.ts";

/** What an entry is to become. */
export interface Replacement {
  /** Its new value. Without this field, the entry itself stays as it is. */
  value?: unknown;
  /** Moves it here, if this key is free. */
  key?: Deno.KvKey;
  /**
   * Milliseconds until it expires, or null for never. Left out, the expiry stays as it is where
   * the store reveals it (see `openKv`). Elsewhere, as on a remote, the entry no longer expires.
   */
  expireIn?: number | null;
  /** Further checks of the entry's commit. If one fails, the function is asked again. */
  checks?: readonly Deno.AtomicCheck[];
  /** Further writes in the entry's commit, such as those of an index. */
  mutations?: readonly Deno.KvMutation[];
}

/** Decides about one entry: undefined leaves it, and null deletes it. It may be asked again. */
export type UpdateFunction<Value = unknown> = (
  entry: Deno.KvEntry<Value> & Expiring,
) => Replacement | null | undefined | void | Promise<Replacement | null | undefined | void>;

/** What the function decided about the entry at `key`, as it was at `versionstamp`. */
export interface EntryUpdate extends Job<Deno.KvKey> {
  id: ByteText;
  versionstamp: string;
  deletes: boolean;
  write?: WriteJob;
  /** The function's own. */
  checks: Check[];
  mutations: Mutation[];
  /** Those of the function's checks that failed on the try before. */
  failedChecks: Check[];
  /** It writes another key, which must be free. */
  isMove: boolean;
  conflicts: number;
}

const NONE: never[] = [];
/** The last two come along with `{ ...entry, value }`. */
const FIELDS = ["value", "key", "expireIn", "checks", "mutations", "versionstamp", "expiresAt"];
const SHAPE =
  "The function must give null, undefined, or an object with value, checks or mutations";

/** Asks `update`. An entry that it leaves or fails on is tallied here, and gives nothing. */
export async function decide(
  store: Backend,
  operation: KvOperation,
  update: UpdateFunction,
  entry: Deno.KvEntry<unknown> & Expiring,
  earlier?: EntryUpdate,
): Promise<EntryUpdate | undefined> {
  // The function may change the entry that it is given.
  const [key, { versionstamp, expiresAt }] = [copyKey(entry.key), entry];
  const id = encodeKey(key);
  const change: EntryUpdate = {
    key,
    id,
    versionstamp,
    deletes: false,
    isMove: false,
    checks: NONE,
    mutations: NONE,
    failedChecks: earlier?.failedChecks ?? NONE,
    conflicts: earlier?.conflicts ?? 0,
    bytes: 2 * id.length,
    keyBytes: 0,
  };
  try {
    const given = update(entry);
    // A function that is stuck must not keep a stopped call waiting.
    const answer =
      await (given instanceof Promise ? unlessAborted(given, operation.stopped) : given);
    if (answer === undefined) return void operation.skipped++;
    if (answer === null) return Object.assign(change, { deletes: true });
    const { key: newKey = key, value, expireIn, checks, mutations } = checkReplacement(answer);
    if (checks || mutations) addOwn(change, checks ?? [], mutations ?? []);
    if (!("value" in answer)) {
      return change.checks.length + change.mutations.length > 0 ? change : void operation.skipped++;
    }
    const write = toSet(store, { key: newKey, value, expireIn: expireIn ?? undefined }, true);
    if (expireIn === undefined) write.expiresAt = expiresAt;
    change.write = write;
    change.bytes += write.bytes + write.keyBytes;
    change.keyBytes += write.keyBytes;
    change.alone ||= write.alone;
    change.deletes = change.isMove = write.id !== id;
    return change;
  } catch (reason) {
    operation.stopped.throwIfAborted();
    operation.fail(key, reason);
  }
}

export function toCommit(changes: EntryUpdate[]): Commit {
  const commit: Commit = { checks: [], mutations: [], enqueues: [] };
  for (const { id, versionstamp, deletes, write, isMove, checks, mutations } of changes) {
    commit.checks.push({ key: id, versionstamp });
    if (isMove) commit.checks.push({ key: write!.id, versionstamp: null });
    if (deletes) commit.mutations.push({ type: "delete", key: id });
    if (write) commit.mutations.push(write.toMutation());
    commit.checks.push(...checks);
    commit.mutations.push(...mutations);
  }
  return commit;
}

function addOwn(
  change: EntryUpdate,
  checks: readonly Deno.AtomicCheck[],
  mutations: readonly Deno.KvMutation[],
): void {
  if (![checks, mutations].every(Array.isArray)) {
    throw new TypeError("checks and mutations are arrays");
  }
  const own = buildCommit((atomic) => atomic.check(...checks).mutate(...mutations));
  checkCommit(own);
  [change.checks, change.mutations] = [own.checks, own.mutations];
  for (const { key } of [...own.checks, ...own.mutations]) change.bytes += key.length;
  for (const mutation of own.mutations) {
    if (mutation.type === "delete") continue;
    const { key, value } = mutation;
    // The function may refill one buffer for every entry.
    if (value.encoding === Encoding.bytes) value.data = new Uint8Array(value.data);
    change.bytes += key.length + value.data.length;
    change.keyBytes += key.length;
    // Two stamped keys in one commit would be the same key.
    change.alone ||= mutation.type === "set-stamped";
  }
}

function checkReplacement(answer: unknown): Replacement {
  if (!isPlainObject(answer) || !["value", "checks", "mutations"].some((name) => name in answer)) {
    throw new TypeError(SHAPE);
  }
  if (!("value" in answer) && (answer.key !== undefined || answer.expireIn !== undefined)) {
    throw new TypeError("A new key or expireIn needs the value too");
  }
  checkFields(answer, FIELDS, "field");
  return answer as unknown as Replacement;
}

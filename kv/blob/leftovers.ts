// Content that is not the blob's: replaced, abandoned, or still being written by someone else.
import { schedule } from "../../core/bulk/scheduler.ts";
import { lookUp } from "../bulk/read/get_many.ts";
import { outerKey } from "../bulk/read/read_page.ts";
import { under } from "../bulk/read/selector.ts";
import { Committer } from "../bulk/write/committer.ts";
import { toDelete } from "../bulk/write/write_job.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import { type BlobAccess, commitTo, currentId } from "./access.ts";
import { PARTS_IN_ONE_COMMIT } from "./layout.ts";

/** Uploads of this process, which are known not to be abandoned. */
export const ownUploads: Set<string> = new Set();

/** The ids that have a draft or parts, newest first, without those of this process's uploads. */
export async function storedIds({ store, operation, keys }: BlobAccess): Promise<string[]> {
  const ids: string[] = [];
  for (const rest = under(keys.head);;) {
    const last = await outerKey(store, operation, rest, true);
    if (!last) return ids;
    rest.end = encodeKey(last.slice(0, keys.head.length + 1));
    const id = last[keys.head.length];
    if (typeof id === "string" && !ownUploads.has(id)) ids.push(id);
  }
}

/**
 * Removes the content of `ids`, but for the one that is the blob's, which it gives. Each commit of
 * an upload checks its draft, so with that gone first, it can add no part and never become the blob.
 */
export async function discard(access: BlobAccess, ids: string[]): Promise<string | undefined> {
  if (ids.length === 0) return undefined;
  const { store, operation, keys } = access;
  await Promise.all(
    ids.map((id) => commitTo(access, (atomic) => atomic.delete(keys.draft(id)))),
  );
  // The parts are looked at first, since a late commit can write parts and head together.
  const contents = await Promise.all(ids.map((id) => survey(access, id)));
  const kept = await currentId(access);
  await schedule(operation, new Committer(store, operation), async (add) => {
    for (const { id, length, firstPart } of contents) {
      if (id === kept || length === 0) continue;
      if (length > PARTS_IN_ONE_COMMIT) {
        await add(Array(length).keys(), (index) => toDelete(operation, keys.part(id, index)));
        continue;
      }
      // Checked, since a repeat of their commit may have written them again, as the blob's content.
      await commitTo(access, (atomic) => {
        atomic.check(firstPart);
        for (let index = 0; index < length; index++) atomic.delete(keys.part(id, index));
      });
    }
  });
  return kept;
}

/** Parts are numbered, so the last one names them all. */
async function survey({ store, operation, keys }: BlobAccess, id: string) {
  const key = keys.part(id, 0);
  const [last, [first]] = await Promise.all([
    outerKey(store, operation, under(keys.draft(id)), true),
    lookUp(store, operation, [encodeKey(key)]),
  ]);
  const length = Number.isInteger(last?.at(-1)) ? Number(last!.at(-1)) + 1 : 0;
  return { id, length, firstPart: { key, versionstamp: first?.versionstamp ?? null } };
}

// Content that is not the blob's: replaced, abandoned, or still being written by someone else.
import { schedule } from "../../core/bulk/scheduler.ts";
import { outerKey } from "../read/read_page.ts";
import { Committer } from "../write/committer.ts";
import { commit } from "../write/commit.ts";
import { toDelete } from "../write/mutation.ts";
import { type BlobAccess, currentId } from "./access.ts";

/** Uploads of this process, which are known not to be abandoned. */
export const ownUploads: Set<string> = new Set();

/** The ids that have a draft or parts, newest first, without those of this process's uploads. */
export async function storedIds({ kv, operation, keys }: BlobAccess): Promise<string[]> {
  const ids: string[] = [];
  let end: Deno.KvKey | undefined;
  while (true) {
    const last = await outerKey(kv, operation, { prefix: keys.head, end }, true);
    if (!last) return ids;
    end = last.slice(0, keys.head.length + 1);
    const id = end.at(-1);
    if (typeof id === "string" && !ownUploads.has(id)) ids.push(id);
  }
}

/**
 * Removes the content of `ids`, but for the one that is the blob's, which it gives. Each commit of
 * an upload checks its draft, so with that gone first, it can add no part and never become the blob.
 */
export async function discard(access: BlobAccess, ids: string[]): Promise<string | undefined> {
  if (ids.length === 0) return undefined;
  const { kv, operation, keys } = access;
  await Promise.all(
    ids.map((id) => commit(kv, operation, () => kv.atomic().delete(keys.draft(id)))),
  );
  // Parts are numbered, so the last one names them all, and no other has to be read. It is looked
  // for before the head is read, since a late commit without a draft can bring both at any moment.
  const lasts = await Promise.all(
    ids.map((id) => outerKey(kv, operation, { prefix: keys.draft(id) }, true)),
  );
  const kept = await currentId(access);
  await schedule(operation, new Committer(kv, operation, "delete"), async (add) => {
    for (const [place, id] of ids.entries()) {
      const last = id === kept ? undefined : lasts[place];
      const length = Number.isInteger(last?.at(-1)) ? Number(last!.at(-1)) + 1 : 0;
      await add(Array(length).keys(), (index) => toDelete(operation, keys.part(id, index)));
    }
  });
  return kept;
}

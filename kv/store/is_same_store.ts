import { getMany } from "../read/get_many.ts";
import { readPage } from "../read/read_page.ts";
import type { KvOperation } from "./options.ts";

/** Enough commits to move one store's versionstamps well past a step of another's. */
const RUN = 24;

/** Whether two handles lead to one database. No entry of either is changed to find out. */
export async function isSameStore(
  a: Deno.Kv,
  b: Deno.Kv,
  operation: KvOperation,
): Promise<boolean> {
  if (a === b) return true;
  const [first] = await readPage(a, operation, { prefix: [] }, 1);
  if (!first) return false;
  const stampIn = async (kv: Deno.Kv) =>
    (await getMany(kv, operation, [first.key]))[0].versionstamp;
  if (await stampIn(b) !== first.versionstamp && await stampIn(a) === first.versionstamp) {
    return false;
  }
  // One may still be a copy of the other's file. Empty commits take versionstamps from a counter,
  // and those of two counters cannot keep rising when long runs on each are interleaved.
  let latest = "";
  for (const [kv, commits] of [[a, 1], [b, RUN], [a, 1], [b, 1], [a, RUN], [b, 1]] as const) {
    for (let count = 0; count < commits; count++) {
      const result = await operation.request(() => kv.atomic().commit());
      if (!result.ok || result.versionstamp <= latest) return false;
      latest = result.versionstamp;
    }
  }
  return true;
}

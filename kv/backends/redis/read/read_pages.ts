import { text } from "../../../../redis/bytes.ts";
import type { Page } from "../../../database/backend.ts";
import { toByteText } from "../../../database/codec/byte_text.ts";
import type { StoredEntry } from "../../../database/codec/stored.ts";
import type { Database } from "../database.ts";
import { fromRecord, MARK, splitReply } from "../layout.ts";
import { LIST } from "../lua/read.ts";
import { PlainRead } from "./plain_read.ts";
import { budgetsOf } from "./read_budgets.ts";
import { type Batch, rangeWords, type Read, runBatch, settle } from "./read_script.ts";

/** How often a large page is fetched by plain commands while it keeps changing. */
const PLAIN_TRIES = 2;

/** Reads each list page by a script, or by plain commands if the script finds it too large. */
export function readPages(database: Database, reads: Read[], batch: Batch): void {
  const { scripts, plain } = budgetsOf(database).pages;
  // A page's size matters only when others compete for the budget.
  const skipsSizes = reads.length === 1 && scripts.isIdle && plain.isIdle;
  for (const read of reads) settle(database, [read], readPage(database, read, batch, skipsSizes));
}

async function readPage(database: Database, read: Read, batch: Batch, skipsSizes: boolean) {
  const { ranges, isEventual } = read;
  const words = ranges.flatMap(rangeWords);
  const call = { script: LIST, keys: database.layout.allKeys, words, kind: "pages" } as const;
  const { reply, deletes } = await runBatch(database, { ...call, skipsSizes }, [read], batch);
  if (reply[0] instanceof Uint8Array) {
    return batch.answer(read, (reply as Uint8Array[]).map(toPage), deletes);
  }

  const [bytes, ...listed] = reply.map(text);
  let keys = listed.flatMap((joined) => joined ? joined.split(MARK) : []);
  await budgetsOf(database).pages.plain.holding(Number(bytes), async () => {
    const options = { ranges, asSnapshot: true, isEventual, wantsDeletes: batch.wantsDeletes };
    for (let tries = 0; tries < PLAIN_TRIES; tries++) {
      const found = await PlainRead.send(database, { ...options, keys });
      const pages = found.pages(ranges);
      if (pages) return batch.answer(read, pages, found.deletes);
      keys = found.listed.flat();
    }
    await readPage(database, read, { ...batch, keepsOrder: true }, false);
  });
}

function toPage(reply: Uint8Array): Page {
  const items = splitReply(reply);
  const entries: StoredEntry[] = [];
  for (let at = 1; at < items.length; at += 2) {
    entries.push(fromRecord(toByteText(items[at]), items[at + 1]));
  }
  return { entries, stoppedAt: toByteText(items[0]) || undefined };
}

import { chunk } from "../../core/chunk.ts";
import { refusal } from "../../core/failure.ts";
import { text, textIfExact } from "../bytes.ts";
import type { Endpoint } from "../endpoint.ts";
import type { PendingEntry, StreamState } from "../key.ts";
import type { RawArgument, RawReply } from "../store.ts";
import { KeyChanged } from "./expiry.ts";

/** Pending entries are read at once, and share one line of an export. */
const MOST_PENDING = 100_000;

type Info = Record<string, RawReply>;

/** Finds a stream's groups, and gives a function that asks for its whole state in one tick. */
export async function streamStateReader(
  from: Endpoint,
  key: RawArgument,
): Promise<() => Promise<{ stream: StreamState; length: number }>> {
  const askGroups = async () => (await from.ask("XINFO", "GROUPS", key) as RawReply[]).map(toInfo);
  const known = await askGroups();
  if (known.reduce((sum, group) => sum + Number(group.pending), 0) > MOST_PENDING) {
    throw refusal(`The stream has over ${MOST_PENDING} pending entries; acknowledge some first`);
  }
  return async () => {
    const [groups, pending, info] = await Promise.all([
      askGroups(),
      Promise.all(known.map(({ name }) => askPending(from, key, name as Uint8Array))),
      from.ask("XINFO", "STREAM", key).then(toInfo),
    ]);
    const agree = groups.length === known.length &&
      groups.every((group, i) =>
        text(group.name) === text(known[i].name) && Number(group.pending) === pending[i].length
      );
    if (!agree) throw new KeyChanged();
    const maxDeletedId = info["max-deleted-entry-id"];
    const stream = {
      lastId: text(info["last-generated-id"]),
      entriesAdded: counter(info["entries-added"]),
      maxDeletedId: maxDeletedId ? text(maxDeletedId) : undefined,
      groups: groups.map((group, i) => ({
        name: textIfExact(group.name as Uint8Array),
        lastId: text(group["last-delivered-id"]),
        entriesRead: counter(group["entries-read"]),
        pending: pending[i],
      })),
    };
    return { stream, length: Number(info.length) };
  };
}

async function askPending(from: Endpoint, key: RawArgument, group: Uint8Array) {
  const reply = await from.ask("XPENDING", key, group, "-", "+", `${2 * MOST_PENDING}`);
  return (reply as RawReply[][]).map(([id, consumer, idle, deliveries]): PendingEntry => [
    text(id),
    textIfExact(consumer as Uint8Array),
    Math.max(0, Date.now() - Number(idle)),
    Number(deliveries),
  ]);
}

/** Older servers keep no counters, and a group may not know its own. */
function counter(reply: RawReply | undefined): number | undefined {
  const count = Number(reply ?? -1);
  return Number.isSafeInteger(count) && count >= 0 ? count : undefined;
}

function toInfo(reply: RawReply): Info {
  const pairs = chunk(reply as RawReply[], 2);
  return Object.fromEntries(pairs.map(([name, value]) => [text(name), value]));
}

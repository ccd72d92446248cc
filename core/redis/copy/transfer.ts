import { text, textIfExact } from "../bytes.ts";
import type { KeyCopy } from "./key_copy.ts";
import { BATCH_BYTES } from "../verbs/key_target.ts";
import { kindOf, refusal } from "../../failure.ts";
import type { RawCommand } from "../store.ts";
import { COLLECTIONS } from "./transfer_collection.ts";

/** So many keys are read at once that a string beyond this size waits its turn. */
const SMALL_STRING_BYTES = 16_384;
const MISSING = -2;
const NO_EXPIRY = -1;

/** Copies one key, and counts it as applied or skipped. A key that has just gone is neither. */
export async function transfer(copy: KeyCopy): Promise<void> {
  const { operation, overwrite } = copy.route;
  try {
    const [type, exists] = await Promise.all([
      copy.read("TYPE", copy.source).then(text),
      !overwrite && copy.send("EXISTS", copy.destination).then(Number),
    ]);
    if (exists) return void operation.skipped++;
    if (type === "none") return;
    if (type === "string") return await transferString(copy);
    if (!Object.hasOwn(COLLECTIONS, type)) throw refusal(`The type ${type} cannot be copied`);
    await COLLECTIONS[type](copy);
    if (copy.hasDraft) await publishDraft(copy);
  } finally {
    await copy.close();
  }
}

async function transferString(copy: KeyCopy): Promise<void> {
  const [value, ttl] = await readString(copy);
  if (value === null || ttl === MISSING) return;

  const { to, overwrite } = copy.route;
  const flags = [...ttl === NO_EXPIRY ? [] : ["PX", `${ttl}`], ...overwrite ? [] : ["NX"]];
  if (value.length <= BATCH_BYTES) {
    const set: RawCommand = ["SET", copy.destination, textIfExact(value), ...flags];
    if (to.route(set) !== "none") return await copy.publish(...set);
  }
  for (let start = 0; start === 0 || start < value.length; start += BATCH_BYTES) {
    await copy.write("APPEND", copy.draft, value.subarray(start, start + BATCH_BYTES));
  }
  if (Number(await copy.send("STRLEN", copy.draft)) !== value.length) {
    throw refusal("The destination dropped the key while it was being written");
  }
  await publishDraft(copy);
}

async function readString(copy: KeyCopy): Promise<[value: Uint8Array | null, ttl: number]> {
  const withExpiry = (command: RawCommand) =>
    Promise.all([copy.read(...command) as Promise<Uint8Array | null>, timeToLive(copy)]);
  const start: RawCommand = ["GETRANGE", copy.source, "0", `${SMALL_STRING_BYTES}`];
  if (copy.route.from.route(start) !== "none") {
    const [value, ttl] = await withExpiry(start);
    // GETRANGE gives a missing key as an empty string too.
    if (value!.length > 0 && value!.length <= SMALL_STRING_BYTES) return [value, ttl];
  }
  await copy.awaitTurn();
  return await withExpiry(["GET", copy.source]);
}

async function publishDraft(copy: KeyCopy): Promise<void> {
  const ttl = await timeToLive(copy);
  if (ttl === MISSING) return;
  if (ttl === NO_EXPIRY) await copy.send("PERSIST", copy.draft);
  else await copy.send("PEXPIRE", copy.draft, `${ttl}`);
  try {
    await copy.publish(copy.route.overwrite ? "RENAME" : "RENAMENX", copy.draft, copy.destination);
  } catch (error) {
    // A key in its last milliseconds expires on the way, which is no failure.
    if (kindOf(error) !== "refused" || await timeToLive(copy) !== MISSING) throw error;
  }
}

async function timeToLive(copy: KeyCopy): Promise<number> {
  return Number(await copy.read("PTTL", copy.source)) || MISSING;
}

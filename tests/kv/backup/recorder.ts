import { setTimeout as sleep } from "node:timers/promises";
import { backup, listMessages, openBackup, type RecordOptions } from "@scope/kvkit/kv";
import { listed } from "../../support/kv.ts";
import { tempDir } from "../../support/run_deno.ts";
import { inPasses } from "../transfer/mirror/follower.ts";

/** The path of a backup in a folder that `await using` removes. */
export async function tempBackup() {
  const folder = await tempDir();
  return { ...folder, folder: folder.path, path: `${folder.path}/app.backup` };
}

/** A backup that follows `kv`. Disposing cancels it. */
export function record(kv: Deno.Kv, path: string, options: RecordOptions = {}) {
  const recorder = inPasses((controls) => backup(kv, path, { ...controls, ...options }));
  return {
    ...recorder,
    /** Waits until all that has been written is in the backup, and gives the time of that point. */
    async caughtUp(): Promise<Date> {
      const now = await moment();
      return (await recorder.pass(({ at, duration }) => at! > now && Date.now() - duration > +now))
        .at!;
    },
  };
}

/** A time after all that has happened, and before all that will. */
export async function moment(): Promise<Date> {
  await sleep(3);
  const now = new Date();
  await sleep(3);
  return now;
}

export async function entriesAt(path: string, at?: Date) {
  using point = await openBackup(path, { at });
  return await listed(point);
}

/** What can be compared between two queues, in the order of the ids. */
export async function messagesOf(kv: Deno.Kv) {
  const messages = await Array.fromAsync(listMessages({ kv }));
  return messages.sort((a, b) => a.id < b.id ? -1 : 1)
    .map(({ id, value, state, failures, error }) => ({ id, value, state, failures, error }));
}

export async function messagesAt(path: string, at?: Date) {
  using point = await openBackup(path, { at });
  return await messagesOf(point);
}

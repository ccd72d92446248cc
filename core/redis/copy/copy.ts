import { checkOptions } from "../../arguments.ts";
import { Operation } from "../../bulk/operation.ts";
import type { Job } from "../../bulk/batch.ts";
import { schedule, type Target } from "../../bulk/scheduler.ts";
import type { MultiResult } from "../../bulk/types.ts";
import { KeyCopy, type Route } from "./key_copy.ts";
import { shortName } from "../verbs/key_target.ts";
import { isAboutKeys } from "../../failure.ts";
import type { RedisOperation } from "../outcome.ts";
import { distinctPages, toGlob } from "../verbs/scan_pages.ts";
import type { RedisStore } from "../store.ts";
import { transfer } from "./transfer.ts";
import type { RedisCopyOptions } from "../types.ts";

const KEYS_AT_ONCE = 100;
const PROBE_LIFETIME_MS = "60000";

interface Found extends Job<string> {
  name: Uint8Array;
}

export async function copyKeys(
  from: RedisStore,
  to: RedisStore,
  options: RedisCopyOptions = {},
): Promise<MultiResult<string>> {
  checkOptions(options, ["selector", "overwrite"]);
  const { selector = { match: "*" }, overwrite = false } = options;
  const glob = toGlob(selector, { allowEmpty: true });
  return await new Operation<string>(options).run(async (operation) => {
    const route: Route = { from, to, operation, overwrite, hasFieldExpiry: true };
    const renames = from.keyPrefix !== to.keyPrefix;
    // Otherwise a copy onto itself finds that every key exists, and writes nothing.
    const ontoItself = (overwrite || renames) && await overlaps(from, to, operation);
    if (ontoItself && renames) {
      throw new Error("Both ends are one database, and one's keyPrefix lies within the other's");
    }
    const target: Target<Found> = {
      limits: { count: KEYS_AT_ONCE, bytes: Infinity, keyBytes: Infinity },
      async send(batch) {
        const largeKeys = { turn: Promise.resolve() };
        await Promise.all(
          batch.map(({ key, name }) =>
            transfer(new KeyCopy(route, name, largeKeys)).catch((reason) => {
              if (isAboutKeys(reason)) operation.fail(key, reason);
              else operation.stop(reason);
            })
          ),
        );
      },
    };
    const toJob = (name: Uint8Array) => ({
      key: shortName(from, name),
      name,
      bytes: 0,
      keyBytes: 0,
    });
    await schedule(operation, target, async (add) => {
      for await (const page of distinctPages(from, operation, glob)) {
        if (ontoItself) operation.skipped += page.length;
        else await add(page, toJob);
      }
    });
    return { ...operation.result(), skipped: operation.skipped };
  });
}

/**
 * Whether writing to `to` would change `from`. Addresses cannot tell, since one database can have
 * many, so a key of a new name is set at the destination, looked for at the source, and removed.
 */
async function overlaps(
  from: RedisStore,
  to: RedisStore,
  operation: RedisOperation,
): Promise<boolean> {
  const [shorter, longer] = [from.keyPrefix, to.keyPrefix].sort((a, b) => a.length - b.length);
  if (!longer.startsWith(shorter)) return false;
  const probe = `${longer}kvkit-probe:${crypto.randomUUID()}`;
  try {
    await operation.request(() => to.send(["PSETEX", probe, PROBE_LIFETIME_MS, ""]));
    return Number(await operation.request(() => from.send(["EXISTS", probe]))) === 1;
  } finally {
    await operation.cleanUp(() => to.send(["UNLINK", probe]));
  }
}

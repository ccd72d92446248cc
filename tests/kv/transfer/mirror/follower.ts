import { copy, type FollowPass, type KvCopyOptions } from "@scope/kvkit/kv";
import { until } from "../../../support/valkey.ts";

/** A copy that follows `from`. Disposing cancels it. */
export function follow(from: Deno.Kv, to: Deno.Kv, options: KvCopyOptions = {}) {
  return inPasses((controls) => copy(from, to, { ...controls, ...options }));
}

/** Starts a call that makes pass after pass. Disposing cancels it. */
export function inPasses<Result>(
  start: (controls: Pick<KvCopyOptions, "follow" | "signal" | "onPass">) => Promise<Result>,
) {
  const [finishing, cancelling] = [new AbortController(), new AbortController()];
  const passes: FollowPass[] = [];
  let hasEnded = false;
  const result = start({
    follow: finishing.signal,
    signal: cancelling.signal,
    onPass: (pass) => passes.push(pass),
  });
  const ended = result.catch(() => {}).then(() => hasEnded = true);
  return {
    passes,
    result,
    /** Waits for a later pass that `matches`. */
    async pass(matches = ({ caughtUp }: FollowPass): unknown => caughtUp): Promise<FollowPass> {
      const seen = passes.length;
      await until(() => hasEnded || passes.slice(seen).some(matches));
      if (hasEnded) throw new Error(`It has ended: ${Deno.inspect(await result)}`);
      return passes.slice(seen).find(matches)!;
    },
    finish: () => (finishing.abort(), result),
    [Symbol.asyncDispose]: async () => void (cancelling.abort(), await ended),
  };
}

// Callers that loop on a read and a checked write of one key race each other. Left alone, the
// process that is nearest to the server would win every race. So a handle that keeps losing asks
// for a turn, through the commit script, and the others hold back their results on that key for
// long enough that it can read and commit.
import { monotonicNow } from "../../../../core/timers.ts";

const LOSSES_BEFORE_ASKING = 3;
/** A loop that is slower than this is not waited for. */
const SLOWEST_LOOP_MS = 250;
const MOST_KEYS = 1000;

/** A request for a turn on the key with this hash. As text, it is "ms:hash". */
export interface Turn {
  ms: number;
  hash: number;
}

export function parseTurn(request: string): Turn | undefined {
  if (request === "") return undefined;
  const [ms, hash] = request.split(":").map(Number);
  return { ms, hash };
}

/** The races that one handle has lost in a row, by the hash of the key. */
export class LostRaces {
  readonly #streaks = new Map<number, { losses: number; lastAt: number; loopMs: number }>();

  /** The request to send with a batch that checks these keys, or "". */
  turnRequest(hashes: number[]): string {
    if (this.#streaks.size === 0) return "";
    const hash = hashes.find((hash) => this.isStarving(hash));
    // The try that is under way when the others stop may still lose, so it needs time for two.
    return hash === undefined ? "" : `${Math.ceil(2 * this.#streaks.get(hash)!.loopMs)}:${hash}`;
  }

  isStarving(hash: number): boolean {
    const streak = this.#streaks.get(hash);
    return streak !== undefined && streak.losses >= LOSSES_BEFORE_ASKING &&
      monotonicNow() - streak.lastAt <= SLOWEST_LOOP_MS;
  }

  /** Notes the keys on which one batch lost a race, and those on which it won one. */
  note(lost: Set<number>, won: number[]): void {
    if (this.#streaks.size > MOST_KEYS) this.#streaks.clear();
    for (const hash of lost) {
      const lastAt = monotonicNow();
      const streak = this.#streaks.get(hash);
      const loopMs = streak ? lastAt - streak.lastAt : Infinity;
      const losses = loopMs <= SLOWEST_LOOP_MS ? streak!.losses + 1 : 1;
      this.#streaks.set(hash, { losses, lastAt, loopMs });
    }
    if (this.#streaks.size > 0) won.forEach((hash) => this.#streaks.delete(hash));
  }
}

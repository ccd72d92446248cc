import { monotonicNow, pause } from "../../../../core/timers.ts";
import type { Clock } from "./servers.ts";

/** The two clocks may differ by this much between two readings without a suspension. */
const TOLERANCE_MS = 50;

/** A test's fake date must not end a wait for a real server. */
const wallNow = /native code/.test(String(Date.now)) ? Date.now : monotonicNow;
let wallAhead = wallNow() - monotonicNow();
let suspendedMs = 0;

/** The monotonic clock stops while a machine is suspended, so the jumps of the date are added. */
export const CLOCK: Clock = {
  now() {
    const monotonic = monotonicNow();
    const ahead = wallNow() - monotonic;
    if (ahead - wallAhead > TOLERANCE_MS) suspendedMs += ahead - wallAhead;
    wallAhead = ahead;
    return monotonic + suspendedMs;
  },
  sleep: pause,
};

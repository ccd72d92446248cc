import { Script } from "../../../../redis/script.ts";
import { BASICS, FIXED_KEYS } from "./shared.ts";

/** KEYS: all. Removes the database if it has no entry and no message, which leaves only each MARK. */
export const DROP_IF_EMPTY: Script = new Script(
  `${BASICS}${FIXED_KEYS}
if call("ZCARD", INDEX) > 1 or call("ZCARD", QUEUE) > 1 then return 0 end
return call("DEL", unpack(KEYS))
`,
  ["primary-only"],
);

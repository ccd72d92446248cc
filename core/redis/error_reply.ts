import type { FailureKind } from "../failure.ts";

const KINDS: [FailureKind, RegExp][] = [
  ["script-missing", /^NOSCRIPT/],
  ["writes-stopped", /^(MISCONF|NOREPLICAS)/],
  ["moving", /^TRYAGAIN/],
  ["refused", /WRONGTYPE|NOPERM .*\bkeys?\b|no such key|ID specified in XADD/],
  ["too-large", /exceeds maximum allowed size/],
  [
    "unsupported",
    /unknown command|not (available|supported)|unsupported|syntax error|wrong number|NOPERM/i,
  ],
];

/** The kind of an error reply, in the words that all servers share. Each client adds its own. */
export function kindOfErrorReply(message: string): FailureKind {
  return KINDS.find(([, pattern]) => pattern.test(message))?.[0] ?? "fault";
}

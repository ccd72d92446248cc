import { classified, type FailureKind } from "../core/failure.ts";

/** iovalkey puts this before whatever reply comes last. One that still redirects keeps it. */
const OUT_OF_REDIRECTIONS = /^Too many Cluster redirections\. Last error: \w+: (?!ASK|MOVED)/;

const KINDS: [FailureKind, RegExp][] = [
  // First, because it quotes the command's arguments.
  ["unsupported", /^ERR unknown (sub)?command/i],
  // Redis 6 and Dragonfly take a script's "#!lua" line for Lua.
  ["unsupported", /unexpected symbol near '#'/],
  ["script-missing", /^NOSCRIPT/],
  ["writes-stopped", /^(MISCONF|NOREPLICAS)/],
  ["full", /^OOM|DB capacity quota exceeded/],
  ["moving", /^TRYAGAIN|^Too many Cluster redirections.*\b(TRYAGAIN|ASK|MOVED)\b/],
  ["cross-slot", /^(ERR )?CROSSSLOT/],
  ["exists", /^BUSYKEY/],
  [
    "refused",
    /WRONGTYPE|NOPERM .*\bkeys?\b|no such key|requires the key to exist|^NOGROUP|^BUSYGROUP|ID specified in X|Bad data format/,
  ],
  ["too-large", /exceeds maximum allowed size|max (request|key|single record) size exceeded/],
  [
    "unsupported",
    /unknown (\w+ )?command|not (available|supported|allowed from script)|unsupported|syntax error|wrong number|NOPERM|ACL failure in script|can't run this command|nonexistent global|payload version/i,
  ],
];

/** The kind of an error reply, in the words that all servers share. Each client adds its own. */
export function kindOfErrorReply(message: string): FailureKind {
  const reply = message.replace(OUT_OF_REDIRECTIONS, "");
  return KINDS.find(([, pattern]) => pattern.test(reply))?.[0] ?? "fault";
}

/** The error for one command that a script caught and handed back. */
export function errorInScript(message: string): Error {
  // In a slot that is moving, a key that the script has just deleted belongs to the other node.
  const kind = /non local key/.test(message) ? "moving" : kindOfErrorReply(message);
  return classified(new Error(message), kind);
}

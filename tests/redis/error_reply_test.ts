import assert from "node:assert/strict";
import { kindOfErrorReply } from "../../redis/error_reply.ts";

Deno.test("a reply keeps its kind when it comes as a cluster's last redirection", () => {
  const kinds = {
    "NOSCRIPT No matching script.": "script-missing",
    "ERR DB capacity quota exceeded": "full",
    "ERR max single record size exceeded": "too-large",
    "BUSYKEY Target key name already exists.": "exists",
    "TRYAGAIN Multiple keys request during rehashing of slot": "moving",
    "ASK 7 127.0.0.1:7001": "moving",
    "MOVED 7 127.0.0.1:7001": "moving",
  };
  for (const [reply, kind] of Object.entries(kinds)) {
    const message = `Too many Cluster redirections. Last error: ReplyError: ${reply}`;
    assert.equal(kindOfErrorReply(message), kind);
  }
});

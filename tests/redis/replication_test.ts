import assert from "node:assert/strict";
import { infoField, linksOf } from "../../redis/replication.ts";

const INFO = [
  "# Replication",
  "slave0:ip=::1,port=6380,state=online,offset=70,lag=-1,type=replica",
  "slave1:ip=10.0.0.2,port=6379,state=wait_bgsave,offset=0,lag=0",
  "master_replid2:0",
  "master_replid:abc",
  "",
].join("\r\n");

Deno.test("every link is found, also one whose lag is negative", () => {
  const links = linksOf(INFO).map(({ name, offset, lag }) => [name, offset, lag]);
  assert.deepEqual(links, [["::1:6380", 70, 0], ["10.0.0.2:6379", 0, 0]]);
});

Deno.test("a field is found by its whole name", () => {
  assert.deepEqual(["master_replid", "replid"].map((name) => infoField(INFO, name)), ["abc", ""]);
});

// Answers that neither the simulation nor the tests on real sentinels give.
import assert from "node:assert/strict";
import {
  type SentinelAnswer,
  sentinelSurvey,
} from "../../../valkey/replication/sentinel_survey.ts";

const fields = (ip: string, more = {}) => ({ ip, port: "6379", runid: ip, flags: "", ...more });
const NOTHING = { names: [], links: [] };

function answer(id: string, more: Partial<SentinelAnswer> = {}, primary = {}): SentinelAnswer {
  return {
    namesOurs: true,
    primary: fields("10.0.0.1", { "config-epoch": "1", "num-slaves": "1", ...primary }),
    replicas: [fields("10.0.0.2")],
    peers: ["a", "b", "c"].filter((other) => other !== id).map((runid) => ({ runid })),
    ...more,
  };
}

Deno.test("a sentinel that answers under two addresses has one vote", () => {
  const { views, voters } = sentinelSurvey([answer("a"), answer("a")], NOTHING);
  assert.deepEqual([views.length, voters], [1, 3]);
});

Deno.test("one sentinel that knows a later primary outweighs the others", () => {
  const later = answer("c", { namesOurs: false }, { "config-epoch": "2" });
  assert.deepEqual(sentinelSurvey([answer("a"), answer("b"), later], NOTHING).views, []);
});

Deno.test("a hidden replica is up if the sentinel will not show its cache", () => {
  const hiding = answer("a", { replicas: [] });
  const standings = (
    names: string[],
  ) => [...sentinelSurvey([hiding], { names, links: [] }).views[0]];
  assert.deepEqual(standings(["10.0.0.2:6379"]), [["10.0.0.2:6379", "up"]]);
  assert.deepEqual(standings([]), [["?:0", "up"]]);
});

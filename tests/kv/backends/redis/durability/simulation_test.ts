// The real rule against modelled servers. `deno task simulate` runs any number of histories.
import assert from "node:assert/strict";
import type { Rule } from "./simulation/group.ts";
import { simulate } from "./simulation/history.ts";

const ROOT = new URL("../../../../../", import.meta.url);
const FILES = {
  inSync: "kv/backends/redis/durability/in_sync.ts",
  membership: "kv/backends/redis/durability/membership.ts",
  sentinels: "valkey/replication/sentinel_survey.ts",
  cluster: "valkey/replication/cluster_survey.ts",
};

/** Each takes one clause out of a file. The seed is that of a history which then goes wrong. */
const CLAUSES: Record<string, [keyof typeof FILES, from: string, to: string, seed: number]> = {
  "a commit waits for the primary's log": ["inSync", "<= reached && isLogged", "<= reached", 1],
  "so does one with no replica to wait for": ["inSync", " || status.log.isSyncing", "", 27],
  "every member must have it": ["inSync", "Math.min(...offsets)", "Math.max(...offsets)", 2],
  "a member is known by its name": ["inSync", "syncedLink(links, name)?", "links.at(-1)?", 5],
  "a probe counts only for a write that it found": ["inSync", "found?.[place] ?", "true ?", 1],
  "and only in the same history": ["inSync", "||= history !== this.#history", "||= false", 2265],
  "a change among the links leads to a review": [
    "membership",
    " && set.stamp === stampOf(status, set)",
    "",
    459,
  ],
  "so does a sync that no client saw": ["membership", "`${syncs}${stamp}`", "stamp", 157],
  "so does a member that left and passes that point": [
    "membership",
    'offset < leftAt.offset ? "-" : "+"',
    '""',
    687,
  ],
  "a server without a link may have caught up": [
    "membership",
    "if (!mayHaveCaughtUp) return",
    "return",
    1,
  ],
  "the set is stored": ["membership", "stored ? JSON.parse(stored) : NO_SET", "NO_SET", 1211],
  "a member in a full sync stays": [
    "membership",
    "if (stays) return",
    "if (stays && !status.links?.some((link) => link.name === name && !link.offset)) return",
    2,
  ],
  "only a majority gives a member up": ["membership", "votes > voters / 2", "votes > 0", 37],
  "and only after a lease has passed": ["membership", "voters: LEASE_MS + 100", "voters: -100", 18],
  "only a majority confirms the primary": [
    "membership",
    "if (hasMajority) this.confirmedAt",
    "this.confirmedAt",
    1122,
  ],
  "the members confirm it only if nobody else could be elected": [
    "membership",
    "outside.length === 0 && !isUnsure",
    "true",
    2418,
  ],
  "a former primary joins, even if it is down": [
    "membership",
    "old.history !== status.history || old.epoch !== epoch",
    "false",
    5703,
  ],
  "a new primary has no vote against the former": [
    "cluster",
    'nodes === own && voters.size > 2 ? "up" : ',
    "",
    838,
  ],
  "a commit needs a lease": ["inSync", " && this.#hasLease(takenAt);", ";", 31],
  "a read needs a lease": ["inSync", "this.#hasLease(at) && (this.isAlone", "(this.isAlone", 106],
  "a read waits for what it saw": [
    "inSync",
    "this.isAlone || version <= this.safeVersion",
    "true",
    2,
  ],
  "a hidden replica counts": [
    "sentinels",
    "const hidden = hiddenReplicas(answer)",
    "const hidden: Unnamed[] = []",
    29,
  ],
  "a former primary counts before it has heard": [
    "cluster",
    "if (mayBeReplaced(node))",
    "if (false)",
    169,
  ],
};

/** Loads a copy of the rule in which `from` has become `to`. */
async function ruleWith(folder: string, file: string, from: string, to: string): Promise<Rule> {
  const copyOf = (path: string) => new URL(path.split("/").at(-1)!, `file://${folder}/`);
  for (const path of Object.values(FILES)) {
    const original = new URL(path, ROOT);
    let source = await Deno.readTextFile(original);
    if (path === file) {
      assert.equal(source.split(from).length, 2, `${file} has "${from}" once`);
      source = source.replace(from, () => to);
    }
    const located = source.replaceAll(
      /from "(\.\.?\/(?!membership)[^"]*)"/g,
      (_, relative) => `from "${new URL(relative, original)}"`,
    );
    await Deno.writeTextFile(copyOf(path), located);
  }
  const modules = await Promise.all(Object.values(FILES).map((path) => import(copyOf(path).href)));
  return Object.assign({}, ...modules);
}

Deno.test("no history breaks a promise", async () => {
  const total = { acknowledged: 0, promotions: 0 };
  for (let seed = 0; seed < 2000; seed++) {
    const { violation, acknowledged, promotions } = await simulate(seed);
    assert.equal(violation, undefined, `See it with: deno task simulate 1 ${seed}`);
    total.acknowledged += acknowledged;
    total.promotions += promotions.safe;
  }
  assert.ok(total.acknowledged > 20_000 && total.promotions > 1000, Deno.inspect(total));
});

Deno.test("a seed replays its history", async () => {
  const [first, other, again] = [
    await simulate(7, { logs: true }),
    await simulate(8, { logs: true }),
    await simulate(7, { logs: true }),
  ];
  assert.deepEqual(again, first);
  assert.notDeepEqual(other.lines, first.lines);
});

Deno.test("without any one clause, some history breaks a promise", async (t) => {
  for (const [clause, [file, from, to, firstSeed]] of Object.entries(CLAUSES)) {
    await t.step(clause, async () => {
      const folder = await Deno.makeTempDir();
      const rule = await ruleWith(folder, FILES[file], from, to)
        .finally(() => Deno.remove(folder, { recursive: true }));
      // A change to the rule or the model changes the histories, and then the search goes on.
      for (let seed = firstSeed; seed < firstSeed + 10_000; seed++) {
        const { violation = "" } = await simulate(seed, { rule });
        if (!/lacks|missed|is lost/.test(violation)) continue;
        return assert.equal((await simulate(seed)).violation, undefined);
      }
      assert.fail("No history went wrong");
    });
  }
});

// Cold starts. Every sample is a process of its own, with the module cache warm.
import { median } from "./measure.ts";

const ROUNDS = Number(Deno.args[0] ?? 15);

interface Sample {
  /** From the spawn to the exit. */
  processMs: number;
  /** What the program timed itself. */
  ownMs: number;
  megabytes: number;
}

/**
 * Deno resolves a literal import before the program starts, along with the files that it may load
 * later. Through a variable that work is timed too. The "resolved" programs leave it out.
 */
const importing = (specifier: string) => `const name = "${specifier}"; await import(name);`;

const firstScript = (open: string) => `
  using kv = await ${open}(":memory:");
  await kv.atomic().sum(["runs"], 1n).commit();
  await kv.get(["runs"]);`;

const PROGRAMS: Record<string, [imports: string, body: string]> = {
  "an empty program": ["", ""],
  "import @upstash/redis": ["", importing("@upstash/redis")],
  "import /upstash": ["", importing("@scope/kvkit/upstash")],
  "@upstash/redis, resolved": ["", `await import("@upstash/redis");`],
  "/upstash, resolved": ["", `await import("@scope/kvkit/upstash");`],
  "import the root": ["", importing("@scope/kvkit")],
  "import /kv": ["", importing("@scope/kvkit/kv")],
  "first script, Deno.openKv": ["", firstScript("Deno.openKv")],
  "first script, openKv": [`import { openKv } from "@scope/kvkit/kv";`, firstScript("openKv")],
};

async function sample(file: string): Promise<Sample> {
  const config = `${import.meta.dirname}/../deno.json`;
  const command = new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", "--config", config, file],
    stderr: "inherit",
  });
  const start = performance.now();
  const { success, stdout } = await command.output();
  const processMs = performance.now() - start;
  if (!success) throw new Error(`${file} failed`);
  return { processMs, ...JSON.parse(new TextDecoder().decode(stdout)) };
}

const names = Object.keys(PROGRAMS);
const samples = Object.fromEntries(names.map((name) => [name, [] as Sample[]]));
const folder = await Deno.makeTempDir({ prefix: "kvkit-bench-" });
try {
  for (const [index, [imports, body]] of Object.values(PROGRAMS).entries()) {
    await Deno.writeTextFile(
      `${folder}/${index}.ts`,
      `${imports}
      const start = performance.now();
      ${body}
      const ownMs = performance.now() - start;
      console.log(JSON.stringify({ ownMs, megabytes: process.resourceUsage().maxRSS / 1024 }));`,
    );
    await sample(`${folder}/${index}.ts`);
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, name] of names.entries()) {
      samples[name].push(await sample(`${folder}/${index}.ts`));
    }
  }
} finally {
  await Deno.remove(folder, { recursive: true });
}

const typical = (name: string, figure: keyof Sample) =>
  median(samples[name].map((one) => one[figure]));

console.log(`${"".padEnd(28)}   process  own code    memory`);
for (const name of names) {
  const [whole, own, memory] = (["processMs", "ownMs", "megabytes"] as const)
    .map((figure) => typical(name, figure).toFixed(1).padStart(7));
  console.log(`${name.padEnd(28)}${whole} ms${own} ms${memory} MB`);
}

function compare(ours: string, peer: string, figure: keyof Sample, most = Infinity): void {
  const ratio = typical(ours, figure) / typical(peer, figure);
  const target = most < Infinity ? `   target ${most}×${ratio > most ? "  MISSED" : ""}` : "";
  console.log(`${`${ours} : ${peer}`.padEnd(52)}${ratio.toFixed(2)}×${target}`);
}

compare("import /upstash", "import @upstash/redis", "ownMs", 2);
compare("/upstash, resolved", "@upstash/redis, resolved", "ownMs", 2);
compare("import /kv", "import the root", "ownMs");
compare("first script, openKv", "first script, Deno.openKv", "processMs");

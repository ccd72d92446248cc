// What OpenTelemetry costs. Each sample is a process of its own, and the collector only reads.
// An argument scales the work: `deno run -A bench/telemetry.ts 0.01` is a quick check.
import { setImmediate } from "node:timers/promises";
import { openKv, Valkey } from "@scope/kvkit";
import { startValkeyServer } from "../fixtures/valkey/server.ts";
import { median, report } from "./measure.ts";

const CALLERS = 100;
const CALLS_PER_REQUEST = 10;
const SCALE = Number(Deno.args[0] ?? 1);
const ROUNDS = SCALE < 1 ? 1 : 3;

const otel = Reflect.get(globalThis, Symbol.for("opentelemetry.js.api.1"));

/** How many spans and durations like a command's Deno takes in a second, with no other work. */
async function floorRate(): Promise<number> {
  const tracer = otel.trace.getTracer("bench");
  const durations = otel.metrics.getMeter("bench").createHistogram("floor");
  const labels = { "db.system.name": "redis", "db.operation.name": "GET" };
  const attributes = { ...labels, "db.namespace": "0", "server.address": "::1", "server.port": 1 };
  const [turns, start] = [Math.ceil(2000 * SCALE), performance.now()];
  for (let turn = 0; turn < turns; turn++, await setImmediate()) {
    for (let made = 0; made < CALLERS; made++) {
      tracer.startSpan("GET", { attributes }).end();
      durations.record(0.001, labels);
    }
  }
  return turns * CALLERS / (performance.now() - start) * 1000;
}

/** Runs in the child, and gives the calls a second of each kind of work. */
async function measure(url: string, path: string): Promise<Record<string, number>> {
  await using valkey = new Valkey(url);
  using server = await openKv(`${url}?durability=none`);
  using file = await openKv(path);
  const value = { name: "Ada", visits: 1 };
  const works: Record<string, [total: number, call: (id: number) => Promise<unknown>]> = {
    "kv.set on Valkey": [100_000, (id) => server.set(["users", id], value)],
    "kv.get on Valkey": [200_000, (id) => server.get(["users", id])],
    "kv.set in a file": [5000, (id) => file.set(["users", id], value)],
    "kv.get in a file": [30_000, (id) => file.get(["users", id])],
    "SET": [300_000, (id) => valkey.set(`user:${id}`, "Ada")],
    "GET": [300_000, (id) => valkey.get(`user:${id}`)],
  };
  const tracer = otel?.trace?.getTracer("bench");

  const rates: Record<string, number> = otel ? { floor: await floorRate() } : {};
  for (const [name, [total, call]] of Object.entries(works)) {
    const request = async (id: number, span?: { end(): void }) => {
      for (let made = 0; made < CALLS_PER_REQUEST; made++) await call(id);
      span?.end();
    };
    const inRequest = (id: number) =>
      tracer?.startActiveSpan("request", (span: { end(): void }) => request(id, span)) ??
        request(id);
    for (
      const [where, run] of [["in requests", inRequest], ["each its own trace", request]] as const
    ) {
      const each = Math.ceil(total * SCALE / CALLERS / CALLS_PER_REQUEST);
      const runAll = (requests: number) =>
        Promise.all(Array.from({ length: CALLERS }, async (_, id) => {
          for (let made = 0; made < requests; made++) await run(id);
        }));
      await runAll(Math.ceil(each / 5));
      const start = performance.now();
      await runAll(each);
      rates[`${name}, ${where}`] = CALLERS * each * CALLS_PER_REQUEST /
        (performance.now() - start) * 1000;
    }
  }
  return rates;
}

async function compare(): Promise<void> {
  // Without a log, so that the client is what is measured.
  await using server = await startValkeyServer({ config: ["appendonly no"] });
  await using collector = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    async (request) => (await request.arrayBuffer(), new Response()),
  );
  const sampling = (ratio: string) => ({
    OTEL_DENO: "true",
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.addr.port}`,
    OTEL_TRACES_SAMPLER: "parentbased_traceidratio",
    OTEL_TRACES_SAMPLER_ARG: ratio,
  });
  const sample = async (env: Record<string, string>): Promise<Record<string, number>> => {
    const folder = await Deno.makeTempDir({ prefix: "kvkit-bench-" });
    try {
      const args = ["run", "-A", import.meta.filename!, `${SCALE}`, server.url, `${folder}/kv.db`];
      const { stdout } = await new Deno.Command(Deno.execPath(), { args, env, stderr: "inherit" })
        .output();
      return JSON.parse(new TextDecoder().decode(stdout));
    } finally {
      await Deno.remove(folder, { recursive: true });
    }
  };

  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    const off = await sample({ OTEL_DENO: "false" });
    rounds.push({ off, tenth: await sample(sampling("0.1")), all: await sample(sampling("1")) });
  }
  console.log(`${CALLERS} callers, with telemetry on and off`);
  for (
    const [mode, label, target] of [["tenth", "1 in 10", 0.5], ["all", "all", undefined]] as const
  ) {
    for (const work of Object.keys(rounds[0].off)) {
      const off = median(rounds.map((round) => round.off[work]));
      const ratio = median(rounds.map((round) => round[mode][work] / round.off[work]));
      report(`${work}, ${label} sampled`, off * ratio, off, target);
    }
    const floor = median(rounds.map((round) => round[mode].floor));
    console.log(`Deno alone takes ${(1e6 / floor).toFixed(1)} µs for a span and a duration`);
  }
}

const [, url, path] = Deno.args;
if (url) {
  await Deno.stdout.write(new TextEncoder().encode(JSON.stringify(await measure(url, path))));
} else await compare();

// Runs a program with Deno's OpenTelemetry on, against a collector on loopback.
import assert from "node:assert/strict";
import { runProgram } from "./run_deno.ts";

type Attributes = Record<string, unknown>;
// deno-lint-ignore no-explicit-any
type Json = any;

export const Kind = { client: 3, consumer: 5 };
/** Every program puts this in its keys, values, messages and errors. */
export const SECRET = "PLANTED";

export interface ExportedSpan {
  scope: string;
  name: string;
  kind: number;
  traceId: string;
  spanId: string;
  parentSpanId?: string;
  failed: boolean;
  seconds: number;
  attributes: Attributes;
  links: { traceId: string; spanId: string }[];
  events: { name: string; attributes: Attributes }[];
}

/** What a program is given, beside its own arguments. */
export interface Tools {
  /** Runs `work` in a trace of its own, as a server runs a request. */
  request<Result>(name: string, work: () => Result): Promise<Awaited<Result>>;
  /** Resolves once the metrics have been read from start to end, and exported. */
  metricsRead(): Promise<void>;
  until(holds: () => unknown): Promise<void>;
}

const TOOLS = `
import assert from "node:assert/strict";
const otel = globalThis[Symbol.for("opentelemetry.js.api.1")];
const until = async (holds) => {
  for (const end = Date.now() + 30000; !await holds();) {
    if (Date.now() > end) throw new Error("Never held: " + holds);
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
};
let readings = 0;
otel?.metrics?.getMeter("test").createObservableGauge("readings").addCallback(() => readings++);
const tools = {
  until,
  metricsRead: (then = readings + 3) => until(() => readings >= then),
  request: async (name, work) => !otel?.trace ? await work() :
    await otel.trace.getTracer("test").startActiveSpan(name, { root: true }, async (span) => {
      try { return await work(); } finally { span.end(); }
    }),
};`;

function toAttributes(list: Json[] = []): Attributes {
  return Object.fromEntries(list.map(({ key, value }) => [key, Object.values(value)[0]]));
}

export function startCollector() {
  const bodies: string[] = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    bodies.push(await request.text());
    return Response.json({});
  });
  const scopes = (signal: string): Json[] =>
    bodies.flatMap((body) => JSON.parse(body)[`resource${signal}`] ?? [])
      .flatMap((resource) => resource[`scope${signal}`]);

  const spans = (): ExportedSpan[] =>
    scopes("Spans").flatMap(({ scope, spans }) =>
      spans.map((span: Json) => ({ ...span, scope: scope.name }))
    ).sort((a, b) => Number(BigInt(a.startTimeUnixNano) - BigInt(b.startTimeUnixNano)))
      .map((span) => ({
        ...span,
        parentSpanId: span.parentSpanId || undefined,
        failed: span.status?.code === 2,
        seconds: Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e9,
        attributes: toAttributes(span.attributes),
        events: span.events.map(({ name, attributes }: Json) => (
          { name, attributes: toAttributes(attributes) }
        )),
      }));

  /** Every exported point of a metric that has these attributes. A histogram gives its count. */
  const points = (name: string, wanted: Attributes = {}) =>
    scopes("Metrics").flatMap(({ metrics }) => metrics).filter((metric) => metric.name === name)
      .flatMap((metric) => (metric.histogram ?? metric.sum ?? metric.gauge).dataPoints)
      .map((point) => ({
        attributes: toAttributes(point.attributes),
        value: Number(point.count ?? point.asDouble ?? point.asInt),
      }))
      .filter(({ attributes }) => Object.entries(wanted).every(([k, v]) => attributes[k] === v));

  return {
    bodies,
    spans,
    points,
    /** The spans that the request of this name is the parent of. */
    childrenOf(name: string): ExportedSpan[] {
      const all = spans();
      const parent = all.find((span) => span.scope === "test" && span.name === name);
      assert(parent, `no request ${name}`);
      return all.filter((span) => span.parentSpanId === parent.spanId);
    },
    /** The latest value of each series that has these attributes, added up. */
    total(name: string, wanted?: Attributes): number {
      const latest = new Map(
        points(name, wanted).map(({ attributes, value }) => [
          JSON.stringify(Object.entries(attributes).sort()),
          value,
        ]),
      );
      return latest.values().reduce((sum, value) => sum + value, 0);
    },
    /**
     * Runs the text of `program` in a process of its own, so of its file it can use only `assert`.
     * Gives its result, and fails if anything that was exported holds the secret.
     */
    async run<Argument, Result>(
      program: (tools: Tools, argument: Argument) => Promise<Result>,
      argument?: Argument,
      { env = {}, flags = ["-A"] }: { env?: Record<string, string>; flags?: string[] } = {},
    ): Promise<{ result: Result; stderr: string }> {
      const source = `${TOOLS}
        const result = await (${program})(tools, ${JSON.stringify(argument)});
        Deno.stdout.writeSync(new TextEncoder().encode(JSON.stringify({ result })));`;
      const { code, stdout, stderr } = await runProgram(source, ["--no-lock", ...flags], {
        env: {
          OTEL_DENO: "true",
          OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.addr.port}`,
          OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
          OTEL_METRIC_EXPORT_INTERVAL: "100",
          ...env,
        },
      });
      assert.equal(code, 0, stderr);
      for (const body of bodies) {
        const at = body.toUpperCase().indexOf(SECRET);
        assert(at < 0, body.slice(Math.max(0, at - 300), at + 100));
      }
      return { result: JSON.parse(stdout).result, stderr };
    },
    [Symbol.asyncDispose]: () => server.shutdown(),
  };
}

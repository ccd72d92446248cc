import assert from "node:assert/strict";
import { FlowProducer, type Processor, Queue, QueueEvents, Worker } from "bullmq";
import { startValkeyCluster } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { Valkey, type ValkeyClient } from "../../valkey/mod.ts";
import { drop, onlyOnce } from "../support/fault_proxy.ts";
import { blockedClients, startProxied, until } from "../support/valkey.ts";

/** A queue and a worker on `connection`, with the names of the jobs run and every error event. */
function startQueue(connection: ValkeyClient, name: string, process: Processor) {
  const runs: string[] = [];
  const errors: Error[] = [];
  const queue = new Queue(name, { connection });
  const events = new QueueEvents(name, { connection, lastEventId: "0" });
  const worker = new Worker(name, (job) => {
    runs.push(job.name);
    return process(job);
  }, { connection, runRetryDelay: 10 });
  queue.on("error", (error) => errors.push(error));
  events.on("error", (error) => errors.push(error));
  worker.on("error", (error) => errors.push(error));
  const close = async () => void await Promise.all([worker.close(), events.close(), queue.close()]);
  return { queue, events, runs, errors, close, [Symbol.asyncDispose]: close };
}

Deno.test("BullMQ", async (t) => {
  await using setup = await startProxied({ maxRetriesPerRequest: null, retryStrategy: () => 5 });
  const { valkey, proxy, admin } = setup;

  await t.step("runs a job once, and closes while blocked with no error event", async () => {
    await using mail = startQueue(valkey, "mail", (job) => Promise.resolve(job.data.to));
    const job = await mail.queue.add("send", { to: "ada" }, { attempts: 3 });
    assert.equal(await job.waitUntilFinished(mail.events), "ada");
    assert.equal(await job.getState(), "completed");
    await blockedClients(admin, 2);
    await mail.close();
    assert.deepEqual([mail.runs, mail.errors], [["send"], []]);
  });

  await t.step("retries a job that throws, and fails it after its attempts", async () => {
    await using flaky = startQueue(
      valkey,
      "flaky",
      (job) =>
        job.attemptsMade < job.data.failures
          ? Promise.reject(new Error("no"))
          : Promise.resolve("yes"),
    );
    const options = { attempts: 3, backoff: { type: "fixed", delay: 5 } };
    const mended = await flaky.queue.add("mended", { failures: 2 }, options);
    assert.equal(await mended.waitUntilFinished(flaky.events), "yes");
    const hopeless = await flaky.queue.add("hopeless", { failures: 9 }, options);
    await assert.rejects(hopeless.waitUntilFinished(flaky.events), { message: "no" });
    await flaky.close();
    assert.deepEqual([flaky.runs.length, flaky.errors], [6, []]);
  });

  await t.step("repeats a scheduled job", async () => {
    await using clock = startQueue(valkey, "clock", () => Promise.resolve());
    await clock.queue.upsertJobScheduler("tick", { every: 20, limit: 3 });
    await until(async () => await clock.queue.getCompletedCount() === 3);
    assert.ok(await clock.queue.removeJobScheduler("tick"));
    await clock.close();
    assert.deepEqual([clock.runs, clock.errors], [["tick", "tick", "tick"], []]);
  });

  await t.step("runs a flow's children before their parent", async () => {
    await using sums = startQueue(valkey, "sums", async (job) => {
      const parts = Object.values(await job.getChildrenValues<number>());
      return parts.reduce((sum, part) => sum + part, job.data.n);
    });
    const flows = new FlowProducer({ connection: valkey });
    const children = [1, 2].map((n) => ({ name: "child", queueName: "sums", data: { n } }));
    const { job } = await flows.add({
      name: "parent",
      queueName: "sums",
      data: { n: 4 },
      children,
    });
    assert.equal(await job.waitUntilFinished(sums.events), 7);
    await Promise.all([flows.close(), sums.close()]);
    assert.deepEqual([sums.runs, sums.errors], [["child", "child", "parent"], []]);
  });

  await t.step("goes on when the connections drop while it waits", async () => {
    await using idle = startQueue(valkey, "idle", () => Promise.resolve("done"));
    await blockedClients(admin, 2);
    await proxy.dropAll();
    await until(() => valkey.ping().catch(() => false));
    const job = await idle.queue.add("after", {});
    assert.equal(await job.waitUntilFinished(idle.events), "done");
    assert.deepEqual(idle.runs, ["after"]);
  });

  await t.step("reads a job's state through a lost reply", async () => {
    await using read = startQueue(valkey, "read", () => Promise.resolve("done"));
    const job = await read.queue.add("once", {});
    await until(() => job.isCompleted());
    await blockedClients(admin, 2);
    setup.loseNextReply();
    assert.equal(await job.waitUntilFinished(read.events), "done");
  });

  for (const lost of ["request", "reply"]) {
    await t.step(`completes a job once when the ${lost} of its completion is lost`, async () => {
      await using cut = startQueue(valkey, `cut-${lost}`, () => Promise.resolve("the result"));
      let dropped = false;
      proxy.requests = onlyOnce((chunk, link) => {
        if (lost === "reply") link.forward(chunk);
        drop(chunk, link);
        dropped = true;
      }, (chunk) => chunk.includes("the result"));
      const job = await cut.queue.add("once", {}, { attempts: 3 });
      assert.equal(await job.waitUntilFinished(cut.events), "the result");
      await cut.close();
      assert.deepEqual([dropped, cut.runs], [true, ["once"]]);
    });
  }
});

Deno.test("BullMQ on a cluster", async () => {
  await using servers = await startValkeyCluster();
  const redisOptions = { maxRetriesPerRequest: null };
  await using cluster = new Valkey.Cluster(servers.nodes, { redisOptions });
  await using mail = startQueue(cluster, "{mail}", (job) => Promise.resolve(job.data.to));
  const job = await mail.queue.add("send", { to: "ada" });
  assert.equal(await job.waitUntilFinished(mail.events), "ada");
  await mail.close();
  assert.deepEqual([mail.runs, mail.errors], [["send"], []]);
});

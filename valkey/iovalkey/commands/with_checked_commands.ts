import { Pipeline, type Redis } from "iovalkey";
import { scriptOnlyReads } from "../../commands/script_only_reads.ts";
import { supervisorOf } from "../../connection/supervisor.ts";
import type { DefinedScript, PipelineInternals } from "../internals.ts";
import { customCommandMethods, installCommandMethods, scriptMethod } from "./command_methods.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { assignPipelineSlots } from "../cluster/routing.ts";

type Constructor<Instance> = new (...args: unknown[]) => Instance;

interface Commander {
  addedBuiltinSet: Set<string>;
  scriptsSet: Record<string, DefinedScript>;
  exec(...args: unknown[]): Promise<unknown>;
  multi(...args: unknown[]): object;
  defineCommand(...args: Parameters<Redis["defineCommand"]>): void;
}

const Base = Pipeline as unknown as new (client: unknown) => PipelineInternals;

/** A pipeline or transaction that sends nothing if one of its commands has a bad argument. */
class CheckedPipeline extends Base {
  static {
    installCommandMethods(this.prototype);
  }

  declare refusal?: Error;

  override sendCommand(command: Sendable): unknown {
    if (command.withdrawn && !this.refusal) {
      const refusal = this.refusal = command.withdrawn;
      // `exec()` now hands the commands to this stand-in, and not to the client.
      this.isCluster = false;
      this.redis = {
        sendCommand: (queued) => {
          this.reject(refusal);
          queued.reject(refusal);
        },
      };
    }
    if (this.isCluster) assignPipelineSlots(command);
    return super.sendCommand(command);
  }

  // The default views would show the client's password.
  toJSON(): { length: number } {
    return { length: this.length };
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Pipeline { length: ${this.length} }`;
  }
}

/** Extends iovalkey's client or cluster so that every way to issue a command checks its arguments. */
export function withCheckedCommands<Internals>(Base: unknown): Constructor<Internals> {
  class Checked extends (Base as Constructor<Commander>) {
    /** iovalkey's class has this too, and its pipeline would send bytes as text. */
    static Pipeline = CheckedPipeline;

    pipeline(commands?: unknown[][]): object {
      const pipeline = new CheckedPipeline(this);
      // It rejects as a whole if a cluster's slots never come.
      if (pipeline.isCluster) supervisorOf(this).losses.watch(pipeline);
      return pipeline.addBatch(commands ?? []);
    }

    override multi(first?: unknown, second?: unknown): object {
      const commands = Array.isArray(first) ? first : [];
      const started = super.multi([], second ?? (first === commands ? undefined : first));
      if (started instanceof Promise) return started;
      const transaction = Object.setPrototypeOf(started, CheckedPipeline.prototype);
      const { exec } = transaction;
      transaction.exec = (callback: unknown) => {
        // iovalkey itself calls it again, as when it follows a redirection.
        transaction.exec = exec;
        return followLoss(this, exec.call(transaction, callback), callback);
      };
      return transaction.addBatch(commands);
    }

    override exec(callback?: unknown): Promise<unknown> {
      return followLoss(this, super.exec(callback), callback);
    }

    override defineCommand(...[name, definition]: Parameters<Redis["defineCommand"]>): void {
      super.defineCommand(name, definition);
      const script = this.scriptsSet[name];
      const keys = definition.numberOfKeys;
      // Libraries seldom say `readOnly`, and count on their reads outliving a connection.
      script.Command.prototype.definedScript = { onlyReads: scriptOnlyReads(definition.lua) };
      Object.assign(this, {
        [name]: scriptMethod(name, script, keys, "utf8"),
        [`${name}Buffer`]: scriptMethod(name, script, keys, null),
      });
    }

    createBuiltinCommand(name: string): object {
      return customCommandMethods(name);
    }

    addBuiltinCommand(name: string): void {
      const { string, buffer } = customCommandMethods(name);
      this.addedBuiltinSet.add(name);
      Object.assign(this, { [name]: string, [`${name}Buffer`]: buffer });
    }
  }

  installCommandMethods(Checked.prototype);
  return Checked as unknown as Constructor<Internals>;
}

/** A transaction's promise is not that of any one command. With a callback it is handled already. */
function followLoss(client: object, result: Promise<unknown>, callback: unknown): Promise<unknown> {
  return callback ? result : supervisorOf(client).losses.follow(result);
}

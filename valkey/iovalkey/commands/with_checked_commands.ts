import type { Redis } from "iovalkey";
import { CheckedPipeline } from "./checked_pipeline.ts";
import {
  checkedScriptMethod,
  customCommandMethods,
  installCommandMethods,
} from "./command_methods.ts";

type Constructor<Instance> = new (...args: unknown[]) => Instance;

interface Commander {
  addedBuiltinSet: Set<string>;
  multi(...args: unknown[]): object;
  defineCommand(...args: Parameters<Redis["defineCommand"]>): void;
}

/** Extends iovalkey's client or cluster so that every way to issue a command checks its arguments. */
export function withCheckedCommands<Internals>(Base: unknown): Constructor<Internals> {
  class Checked extends (Base as Constructor<Commander>) {
    pipeline(commands?: unknown[][]): object {
      return new CheckedPipeline(this).addBatch(commands ?? []);
    }

    override multi(first?: unknown, second?: unknown): object {
      const commands = Array.isArray(first) ? first : [];
      const started = super.multi([], second ?? (first === commands ? undefined : first));
      if (started instanceof Promise) return started;
      return Object.setPrototypeOf(started, CheckedPipeline.prototype).addBatch(commands);
    }

    override defineCommand(...[name, definition]: Parameters<Redis["defineCommand"]>): void {
      super.defineCommand(name, definition);
      for (const method of [name, `${name}Buffer`]) {
        Reflect.set(this, method, checkedScriptMethod(name, Reflect.get(this, method) as never));
      }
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

import type { ChainableCommander, RedisCommander } from "iovalkey";
import type { Bytes } from "./sendable.ts";
import type { NewerCommands } from "./newer_commands.ts";

/** @ignore */
type Commands = RedisCommander;

/** @ignore */
type Chainable = ChainableCommander;

/** @ignore */
type Word = string | number | bigint | Bytes;

/** @ignore */
type WithBytes<Args extends unknown[]> = [Extract<Flat<Args[number]>, Bytes>] extends [never]
  ? never
  : Args;

/** @ignore */
type Flat<Arg> = Arg extends (infer Element)[] ? Element : Arg;

/**
 * What the last overloads of a method give. TypeScript cannot map a list of overloads.
 * @ignore
 */
type Replies<Method> = Method extends {
  (...args: never): infer A;
  (...args: never): infer B;
  (...args: never): infer C;
  (...args: never): infer D;
  (...args: never): infer E;
  (...args: never): infer F;
} ? Awaited<A | B | C | D | E | F>
  : never;

/** @ignore */
type Args<Result> = (Word | Word[] | ((error?: Error | null, reply?: Result) => void))[];

/**
 * One more overload for each command, since iovalkey's types know no bytes but Buffer. It applies
 * only to calls with a {@linkcode Bytes} argument, so all others are checked as strictly as before.
 */
export type BytesCommands = {
  [Name in keyof Commands]: <Given extends Args<Replies<Commands[Name]>>>(
    ...args: Given & WithBytes<Given>
  ) => Promise<Replies<Commands[Name]>>;
};

/**
 * The last overloads of a pipeline's method, but giving our pipeline, so that a chain can go on to
 * a newer command.
 * @ignore
 */
type Chained<Method> = Method extends {
  (...args: infer A): unknown;
  (...args: infer B): unknown;
  (...args: infer C): unknown;
  (...args: infer D): unknown;
  (...args: infer E): unknown;
  (...args: infer F): unknown;
} ? {
    (...args: A): ValkeyPipeline;
    (...args: B): ValkeyPipeline;
    (...args: C): ValkeyPipeline;
    (...args: D): ValkeyPipeline;
    (...args: E): ValkeyPipeline;
    (...args: F): ValkeyPipeline;
  }
  : never;

/** @ignore */
interface NewerChain extends NewerCommands<ValkeyPipeline> {}

/** A pipeline or transaction: iovalkey's, with {@linkcode NewerCommands} and {@linkcode Bytes}. */
export type ValkeyPipeline =
  & { [Name in Exclude<keyof Commands, `exec${string}`>]: Chained<Chainable[Name]> }
  & Chainable
  & NewerChain
  & {
    [Name in keyof Commands]: <Given extends Args<Replies<Commands[Name]>>>(
      ...args: Given & WithBytes<Given>
    ) => ValkeyPipeline;
  };

/** The overloads of `pipeline` and `multi` that give a {@linkcode ValkeyPipeline}. */
export interface PipelineMethods {
  /** Starts a pipeline, whose commands are sent together by `exec()`. */
  pipeline(commands?: unknown[][]): ValkeyPipeline;
  /** Starts a transaction, whose commands are sent together by `exec()`. */
  multi(commandsOrOptions?: unknown[][] | { pipeline: true }): ValkeyPipeline;
}

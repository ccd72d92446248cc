/** SQLite answers on this thread, which timers, signals and the app need too. */
export function nextTurn(): Promise<void> {
  return globalThis.process.getBuiltinModule("node:timers/promises").setImmediate();
}

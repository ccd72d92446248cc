/** Like `Promise.all`, but it waits for every one, so that nothing is still on its way when it throws. */
export async function allOnceSettled<Result>(pending: Promise<Result>[]): Promise<Result[]> {
  await Promise.allSettled(pending);
  return Promise.all(pending);
}

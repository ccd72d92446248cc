import type { Callback } from "iovalkey";

/** Gives `promise`, and passes its outcome to `callback` too, as iovalkey's methods do. */
export function withCallback<T>(promise: Promise<T>, callback?: Callback<T>): Promise<T> {
  if (callback) promise.then((value) => callback(null, value), (error) => callback(error));
  return promise;
}

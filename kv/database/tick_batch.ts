export interface Waiting<Request, Answer> {
  request: Request;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

const RESOLVED = Promise.resolve();

/** Gathers the requests of one tick, so that they can share a round trip. */
export class TickBatch<Request, Answer> {
  readonly #send: (batch: Waiting<Request, Answer>[]) => void;
  #waiting: Waiting<Request, Answer>[] = [];

  /** `send` must settle every one. */
  constructor(send: (batch: Waiting<Request, Answer>[]) => void) {
    this.#send = send;
  }

  add(request: Request): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ request, resolve, reject }) === 1) RESOLVED.then(this.flush);
    });
  }

  readonly flush = (): void => {
    const batch = this.#waiting;
    if (batch.length === 0) return;
    this.#waiting = [];
    this.#send(batch);
  };
}

/** The gateway's address and token, and the reporting of errors. */

export interface GatewayOptions {
  /** By default `LOOPWARDEN_URL`, or else http://127.0.0.1:4318. */
  url?: string;
  /** By default `LOOPWARDEN_TOKEN`. */
  token?: string;
  /** Gets every error, since none is thrown to the agent. By default they are logged. */
  onError?: (error: Error) => void;
}

export class Gateway {
  readonly headers: Record<string, string>;
  readonly #base: URL;
  readonly #onError: (error: Error) => void;
  #lastError = "";

  constructor({ url, token, onError }: GatewayOptions) {
    const address = url ?? (process.env.LOOPWARDEN_URL || "http://127.0.0.1:4318");
    if (!/^https?:\/\//.test(address) || !URL.canParse(address)) {
      throw new TypeError(`the gateway's URL is "${address}"; expected http://HOST:PORT`);
    }
    const bearer = token ?? process.env.LOOPWARDEN_TOKEN;
    this.#base = new URL(address.replace(/\/*$/, "/"));
    this.headers = bearer ? { authorization: `Bearer ${bearer}` } : {};
    this.#onError = onError ?? ((error) => console.warn(`Loopwarden: ${error.message}`));
  }

  endpoint(path: string): URL {
    return new URL(path, this.#base);
  }

  /** Report an error, unless it is the same as the last: an outage is retried many times. */
  reportError(what: string, cause?: unknown): void {
    const detail = cause instanceof Error ? (cause.cause ?? cause) : cause;
    const message = detail === undefined ? what : `${what}: ${detail}`;
    if (message === this.#lastError) return;
    this.#lastError = message;
    try {
      this.#onError(new Error(message, { cause }));
    } catch {
      // The error handler itself failed, and must not break the agent.
    }
  }

  recovered(): void {
    this.#lastError = "";
  }
}

/** Milliseconds before the next try. Jitter keeps a fleet from reconnecting all at once. */
export function backOff(failures: number): number {
  return Math.min(100 * 2 ** failures, 3000) * (0.5 + Math.random() / 2);
}

/** Whether `done` resolved in time. */
export async function within(milliseconds: number, done: Promise<unknown>): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, milliseconds, false);
  });
  return Promise.race([done.then(() => true), late]).finally(() => clearTimeout(timer));
}

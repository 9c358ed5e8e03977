// Where the gateway is, the key or the token, and how a request is timed and tried again.
import { ApiError, isGone, refusal, timedOut, unreachable } from "./errors.js";
import type { Bytes, Shrink } from "./media.js";

export interface ClientOptions {
  url?: string;
  /** Only for a server. Anyone can read a key out of a page or an app. */
  apiKey?: string;
  /** Asks your own server for a token. It is called again when the gateway refuses the last one. */
  token?: () => string | Promise<string>;
  /** Tries after the first, for a 429, a 503 or a lost connection. 3 by default. */
  retries?: number;
  /** How long the gateway may be silent, besides the time for the upload. 70 by default. */
  timeoutS?: number;
  /** How long a stream's frame waits for the gateway to come back. 60 by default. */
  reconnectS?: number;
  /** `analyze` shrinks a photo to this many pixels. 2560 by default; `Infinity` turns it off. */
  maxSide?: number;
  /** Shrinks photos where there is no canvas, as in Node and React Native. */
  shrink?: Shrink;
  /** For Node before 22, which has none of its own. */
  WebSocket?: new (
    url: string,
    protocols: string[],
  ) => unknown;
  /** Sees each response, for headers such as `Server-Timing`. */
  onResponse?: (response: Response) => void;
}

/** A successful response. `read` guards each wait for its body, and `end` must follow. */
export interface Answer {
  response: Response;
  read<Value>(pending: Promise<Value>): Promise<Value>;
  end(): void;
}

const BARE_HOST = /^(?!\w+:\/\/)[\w[]/;
const LONGEST_WAIT_S = 60;
const LONGEST_TIMER_S = 1e6; // a much longer one fires at once
const SLOWEST_BYTES_PER_S = 50_000;

export class Connection {
  readonly options: ClientOptions;
  readonly timeoutS: number;
  private token: Promise<string> | undefined;
  private lastToken: string | undefined;

  constructor(options: ClientOptions) {
    this.options = options;
    this.timeoutS = Math.min(options.timeoutS ?? 70, LONGEST_TIMER_S);
  }

  /** Not by `URLSearchParams`, which React Native has only in part. */
  address(route: string, query: object = {}): string {
    const pairs = Object.entries(query)
      .filter(([, value]) => value !== undefined && value !== null)
      .map(([name, value]) => [name, name === "zones" ? JSON.stringify(value) : String(value)])
      .map(([name, text = ""]) => `${name}=${encodeURIComponent(text)}`);
    const { url = "127.0.0.1:8080" } = this.options;
    const root = (BARE_HOST.test(url) ? `http://${url}` : url).replace(/\/+$/, "");
    return `${root}/v1/${route}${pairs.length ? "?" : ""}${pairs.join("&")}`;
  }

  async credential(signal?: AbortSignal): Promise<string> {
    const { apiKey = "", token } = this.options;
    if (!token) return apiKey;
    this.token ??= Promise.resolve().then(token);
    const asked = this.token;
    let stop = () => {};
    const stopped = new Promise<never>((_, reject) => {
      stop = () => reject(new Error("No token came in time."));
    });
    const timer = setTimeout(stop, this.timeoutS * 1000);
    signal?.addEventListener("abort", stop);
    try {
      this.lastToken = await Promise.race([asked, stopped]);
      return this.lastToken;
    } catch (error) {
      checkAborted(signal);
      if (this.token === asked) this.token = undefined;
      throw new ApiError("no_token", error instanceof Error ? error.message : String(error));
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", stop);
    }
  }

  /** Whether there may be another. Calls that were refused together ask for only one. */
  forget(refused: string): boolean {
    if (refused === this.lastToken) [this.token, this.lastToken] = [undefined, undefined];
    return this.options.token !== undefined;
  }

  async send(
    address: string,
    body?: Bytes | string,
    signal?: AbortSignal,
    retries = this.options.retries ?? 3,
  ): Promise<Answer> {
    let mayRefresh = true;
    for (let tries = 0; ; ) {
      let credential = "";
      try {
        credential = await this.credential(signal);
        return await this.sendOnce(address, body, credential, signal);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        if (error.code === "unauthorized" && mayRefresh && this.forget(credential)) {
          mayRefresh = false;
          continue;
        }
        const waitS = error.retryAfterS ?? (isGone(error) ? 2 ** tries / 2 : Infinity);
        if (tries++ >= retries || waitS > LONGEST_WAIT_S) throw error;
        await pause(waitS, signal);
      }
    }
  }

  private async sendOnce(
    address: string,
    body: Bytes | string | undefined,
    credential: string,
    signal?: AbortSignal,
  ): Promise<Answer> {
    if (/[^ -~]/.test(credential)) {
      throw new ApiError("unauthorized", "The key has a character that no header can carry.");
    }
    const request = new AbortController();
    const abort = () => request.abort();
    const end = () => {
      signal?.removeEventListener("abort", abort);
      abort();
    };
    const read = async <Value>(pending: Promise<Value>, seconds = this.timeoutS) => {
      const timer = setTimeout(abort, seconds * 1000);
      try {
        return await pending;
      } catch {
        checkAborted(signal);
        throw request.signal.aborted ? timedOut() : unreachable();
      } finally {
        clearTimeout(timer);
      }
    };
    checkAborted(signal);
    signal?.addEventListener("abort", abort);
    try {
      const sent = fetch(address, {
        method: body === undefined ? "GET" : "POST",
        headers: credential ? { Authorization: `Bearer ${credential}` } : {},
        body: body as BodyInit | undefined,
        signal: request.signal,
      });
      const size = typeof body !== "object" ? 0 : "size" in body ? body.size : body.byteLength;
      const response = await read(sent, this.timeoutS + size / SLOWEST_BYTES_PER_S);
      this.options.onResponse?.(response);
      if (!response.ok) throw await read(refusal(response));
      return { response, read, end };
    } catch (error) {
      end();
      throw error;
    }
  }
}

/** React Native's signals have no `throwIfAborted`, and no reason. */
export function checkAborted(signal?: AbortSignal): void {
  if (signal?.aborted) throw signal.reason ?? new Error("The call was aborted.");
}

/** With a little more at random, so that clients that were refused together come back apart. */
export async function pause(seconds: number, signal?: AbortSignal): Promise<void> {
  checkAborted(signal);
  await new Promise<void>((resolve) => {
    const done = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", done);
      resolve();
    };
    const timer = setTimeout(done, seconds * 1000 + Math.random() * 250);
    signal?.addEventListener("abort", done);
  });
  checkAborted(signal);
}

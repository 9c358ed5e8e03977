// Live frames. To its caller, a stream is one, however many sockets it takes.
import { type Connection, pause } from "./connection.js";
import { ApiError, isGone, parsed, timedOut, unreachable } from "./errors.js";
import { type Bytes, bytesOf, type Media, withNumbers } from "./media.js";
import type { FrameAnalysis, Problem, Rectangle, StreamOptions } from "./types.js";

type Reply = FrameAnalysis | { error: Problem; frame: number | null };

const MOST_CARRIED_ALARMS = 32;
const PASSING = ["timeout", "upload_timeout", "overloaded", "backend_unavailable"];

export class Stream {
  private readonly connection: Connection;
  private readonly openedAt = performance.now();
  private options: StreamOptions;
  private socket: Socket | undefined;
  private control = new AbortController();
  private isBusy = false;
  private frames = 0;
  private alarms = new Map<number, Rectangle>(); // by track, in shares of the picture
  private toClose = new Set<number>();
  private carried: number[] = []; // the tracks that this socket knows as 1, 2 and so on
  private firstId = 0; // what is added to the ids of its other tracks
  private lastId = 0;

  constructor(connection: Connection, options: StreamOptions) {
    this.connection = connection;
    this.options = options;
  }

  /** Sends a frame, and waits for its reply. Await each one before you send the next. */
  async analyze(frame: Media, timeS?: number): Promise<FrameAnalysis> {
    if (this.isBusy) throw new Error("A stream takes one frame at a time; await the last one.");
    const { signal } = this.control;
    const time_s = timeS ?? (performance.now() - this.openedAt) / 1000;
    const giveUpAt = performance.now() + (this.connection.options.reconnectS ?? 60) * 1000;
    this.isBusy = true;
    try {
      const bytes = await bytesOf(frame);
      for (let tries = 0; ; tries++) {
        try {
          return this.taken(await this.exchange(bytes, time_s, signal));
        } catch (error) {
          if (signal.aborted) throw closed();
          if (!(error instanceof ApiError) || !this.mayPass(error, tries)) throw error;
          const waitS = error.retryAfterS ?? Math.min(tries, 3);
          if (performance.now() + waitS * 1000 > giveUpAt) throw error;
          await pause(waitS, signal).catch(() => Promise.reject(closed()));
        }
      }
    } finally {
      if (!signal.aborted) this.isBusy = false;
    }
  }

  /** The next reply no longer lists it in `open_alarms`. */
  closeAlarm(trackId: number): void {
    if (this.alarms.delete(trackId)) this.toClose.add(trackId);
  }

  /** They hold from the next frame. Open alarms go on. */
  setOptions(options: StreamOptions): void {
    this.close();
    const quarters = (((options.turn ?? 0) - (this.options.turn ?? 0) + 360) % 360) / 90;
    for (let turned = 0; turned < quarters; turned++) {
      for (const [id, [x1, y1, x2, y2]] of this.alarms) {
        this.alarms.set(id, [1 - y2, x1, 1 - y1, x2]);
      }
    }
    this.options = options;
  }

  /** A frame in flight throws `closed`. A later one connects again, with the open alarms. */
  close(): void {
    this.control.abort();
    this.socket?.fail(closed());
    this.control = new AbortController();
    this.isBusy = false;
  }

  private mayPass(error: ApiError, tries: number): boolean {
    if (error.code !== "unauthorized") return isGone(error) || PASSING.includes(error.code);
    return this.connection.forget(this.socket?.credential ?? "") && tries === 0;
  }

  private async exchange(bytes: Bytes, time_s: number, signal: AbortSignal) {
    if (signal.aborted) throw closed();
    const socket = this.socket?.isOpen ? this.socket : await this.connect(signal);
    for (const id of this.toClose) {
      socket.send(
        JSON.stringify({ close_alarm: this.carried.indexOf(id) + 1 || id - this.firstId }),
      );
    }
    socket.send(JSON.stringify({ time_s }));
    socket.send(bytes);
    const reply = await socket.next();
    if ("error" in reply) throw ApiError.of(reply.error);
    return reply;
  }

  private async connect(signal: AbortSignal): Promise<Socket> {
    // A socket's refusal gives no reason. This call's does, and it renews a token too.
    (await this.connection.send(this.connection.address("models"), undefined, signal, 0)).end();
    const credential = await this.connection.credential(signal);
    if (signal.aborted) throw closed();
    const alarms = [...this.alarms].slice(0, MOST_CARRIED_ALARMS);
    this.carried = alarms.map(([id]) => id);
    this.firstId = this.lastId;
    this.toClose.clear();
    const open_alarms = alarms.length ? alarms.map(([, box]) => box) : undefined;
    const address = this.connection.address("stream", { ...this.options, open_alarms });
    const socket = new Socket(this.connection, address, credential);
    this.socket = socket;
    await socket.next();
    return socket;
  }

  /** A new socket counts from the start again, so its ids are moved past those that were used. */
  private taken(reply: FrameAnalysis): FrameAnalysis {
    const ours = withNumbers({ ...reply, frame: this.frames++ }, (name, value) => {
      if (name !== "track_id" && name !== "merged_into") return value;
      const id = this.carried[value - 1] ?? value + this.firstId;
      this.lastId = Math.max(this.lastId, id);
      return id;
    });
    const { width, height } = ours.image;
    // A socket takes no closing before its first good frame, so each is sent until it has worked.
    const open = ours.open_alarms.map(({ track_id }) => track_id);
    this.toClose = new Set(open.filter((id) => this.toClose.has(id)));
    ours.open_alarms = ours.open_alarms.filter(({ track_id }) => !this.toClose.has(track_id));
    this.alarms = new Map(
      ours.open_alarms.map(({ track_id, box }) => {
        const [x1, x2] = shares(box.x1 / width, box.x2 / width);
        const [y1, y2] = shares(box.y1 / height, box.y2 / height);
        return [track_id, [x1, y1, x2, y2]];
      }),
    );
    return ours;
  }
}

/** The gateway takes a box only if it has an area inside the picture. */
function shares(from: number, to: number): [number, number] {
  const start = Math.min(Math.max(from, 0), 0.99);
  return [start, Math.min(Math.max(to, start + 0.01), 1)];
}

const closed = () => new ApiError("closed", "The stream was closed.");

class Socket {
  readonly credential: string;
  private readonly socket: WebSocket;
  private readonly timeoutS: number;
  private failure: ApiError | undefined;
  private waiter: { resolve(reply: Reply): void; reject(error: ApiError): void } | undefined;

  constructor({ options, timeoutS }: Connection, address: string, credential: string) {
    const Kind = options.WebSocket ?? globalThis.WebSocket;
    if (!Kind) throw new Error("There is no WebSocket here; give the client one, as `ws` has.");
    // A browser sets no header on a socket, so the key goes as a subprotocol.
    const key = encodeURIComponent(credential).replace(/\(/g, "%28").replace(/\)/g, "%29");
    const url = /^http/.test(address) ? address : new URL(address, location.href).href;
    const protocols = ["vision-gateway", ...(key ? [`key.${key}`] : [])];
    this.credential = credential;
    this.timeoutS = timeoutS;
    this.socket = new Kind(url.replace("http", "ws"), protocols) as WebSocket;
    this.socket.onopen = () => this.waiter?.resolve({} as Reply);
    this.socket.onclose = this.socket.onerror = () => this.fail(unreachable());
    this.socket.onmessage = ({ data }) => {
      const reply = parsed<Reply>(data);
      // An error that belongs to no frame ends the socket.
      if ("error" in reply && reply.frame === null) this.fail(ApiError.of(reply.error));
      else this.waiter?.resolve(reply);
    };
  }

  get isOpen(): boolean {
    return !this.failure;
  }

  send(message: Bytes | string): void {
    if (this.isOpen) this.socket.send(message);
  }

  /** Its opening, and after that each frame's reply. */
  next(): Promise<Reply> {
    const timer = setTimeout(() => this.fail(timedOut()), this.timeoutS * 1000);
    return new Promise<Reply>((resolve, reject) => {
      this.waiter = { resolve, reject };
      if (this.failure) reject(this.failure);
    }).finally(() => clearTimeout(timer));
  }

  fail(error: ApiError): void {
    if (this.failure) return;
    this.failure = error;
    this.waiter?.reject(error);
    this.socket.close();
  }
}

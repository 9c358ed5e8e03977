// Made from clients/typescript by `make client`. Do not edit it.

// src/errors.ts
var ApiError = class _ApiError extends Error {
  name = "ApiError";
  code;
  status;
  /** The cause, where one code has several. */
  reason;
  requestId;
  retryAfterS;
  constructor(code, detail, more = {}, retryAfterS) {
    super(detail);
    this.code = code;
    this.status = more.status;
    this.reason = more.reason ?? void 0;
    this.requestId = more.request_id;
    this.retryAfterS = retryAfterS;
  }
  static of(problem, retryAfterS) {
    return new _ApiError(problem.code, problem.detail, problem, retryAfterS);
  }
};
var unreachable = () => new ApiError(
  "unreachable",
  "The gateway does not answer. Check that it is running, and your connection."
);
var timedOut = () => new ApiError("timeout", "The gateway has stopped answering. Check that it is running.");
async function refusal(response) {
  const wait = response.headers.get("Retry-After") ?? "";
  const retryAfterS = /^\d+$/.test(wait) ? Number(wait) : void 0;
  const problem = await response.json().catch(() => null);
  if (problem?.code && problem.detail) return ApiError.of(problem, retryAfterS);
  const { status } = response;
  const detail = `The server answered HTTP ${status}.`;
  return new ApiError("unexpected_response", detail, { status }, retryAfterS);
}
var isGone = ({ code, status = 0 }) => code === "unreachable" || code === "no_token" || code === "unexpected_response" && status >= 502 && status <= 504;
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new ApiError(
      "unexpected_response",
      "The server's answer is not JSON. Check its address."
    );
  }
}

// src/connection.ts
var BARE_HOST = /^(?!\w+:\/\/)[\w[]/;
var LONGEST_WAIT_S = 60;
var LONGEST_TIMER_S = 1e6;
var SLOWEST_BYTES_PER_S = 5e4;
var Connection = class {
  options;
  timeoutS;
  token;
  lastToken;
  constructor(options) {
    this.options = options;
    this.timeoutS = Math.min(options.timeoutS ?? 70, LONGEST_TIMER_S);
  }
  /** Not by `URLSearchParams`, which React Native has only in part. */
  address(route, query = {}) {
    const pairs = Object.entries(query).filter(([, value]) => value !== void 0 && value !== null).map(([name, value]) => [name, name === "zones" ? JSON.stringify(value) : String(value)]).map(([name, text = ""]) => `${name}=${encodeURIComponent(text)}`);
    const { url = "127.0.0.1:8080" } = this.options;
    const root = (BARE_HOST.test(url) ? `http://${url}` : url).replace(/\/+$/, "");
    return `${root}/v1/${route}${pairs.length ? "?" : ""}${pairs.join("&")}`;
  }
  async credential(signal) {
    const { apiKey = "", token } = this.options;
    if (!token) return apiKey;
    this.token ??= Promise.resolve().then(token);
    const asked = this.token;
    let stop = () => {
    };
    const stopped = new Promise((_, reject) => {
      stop = () => reject(new Error("No token came in time."));
    });
    const timer = setTimeout(stop, this.timeoutS * 1e3);
    signal?.addEventListener("abort", stop);
    try {
      this.lastToken = await Promise.race([asked, stopped]);
      return this.lastToken;
    } catch (error) {
      checkAborted(signal);
      if (this.token === asked) this.token = void 0;
      throw new ApiError("no_token", error instanceof Error ? error.message : String(error));
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", stop);
    }
  }
  /** Whether there may be another. Calls that were refused together ask for only one. */
  forget(refused) {
    if (refused === this.lastToken) [this.token, this.lastToken] = [void 0, void 0];
    return this.options.token !== void 0;
  }
  async send(address, body, signal, retries = this.options.retries ?? 3) {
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
  async sendOnce(address, body, credential, signal) {
    if (/[^ -~]/.test(credential)) {
      throw new ApiError("unauthorized", "The key has a character that no header can carry.");
    }
    const request = new AbortController();
    const abort = () => request.abort();
    const end = () => {
      signal?.removeEventListener("abort", abort);
      abort();
    };
    const read = async (pending, seconds = this.timeoutS) => {
      const timer = setTimeout(abort, seconds * 1e3);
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
        method: body === void 0 ? "GET" : "POST",
        headers: credential ? { Authorization: `Bearer ${credential}` } : {},
        body,
        signal: request.signal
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
};
function checkAborted(signal) {
  if (signal?.aborted) throw signal.reason ?? new Error("The call was aborted.");
}
async function pause(seconds, signal) {
  checkAborted(signal);
  await new Promise((resolve) => {
    const done = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", done);
      resolve();
    };
    const timer = setTimeout(done, seconds * 1e3 + Math.random() * 250);
    signal?.addEventListener("abort", done);
  });
  checkAborted(signal);
}

// src/media.ts
var JPEG_QUALITY = 0.92;
var WORTH_SHRINKING_BYTES = 5e5;
var METADATA_BYTES = 1 << 18;
var UNUSUAL_TURN = (
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are a file's bytes
  /\x01\x12\0[^\x03]\0\0\0\x01|\x12\x01[^\x03]\0\x01\0\0\0|tiff:Orientation(=.|>)[2-8]/
);
async function bytesOf(media) {
  if (typeof media !== "object") throw new TypeError("Give a Blob, a file's bytes or a canvas.");
  try {
    if ("uri" in media) return await (await fetch(media.uri)).blob();
    if ("getContext" in media) return await jpegOf(media);
    if ("stream" in media) {
      const reader = media.stream().getReader();
      await reader.read();
      await reader.cancel();
    }
    return media;
  } catch {
    const causes = "getContext" in media ? "the canvas is empty, or holds another site's picture" : "it is a folder, or has been moved or changed";
    throw new ApiError("unreadable_file", `It cannot be read: ${causes}.`);
  }
}
async function jpegOf(canvas) {
  if ("convertToBlob" in canvas) {
    return canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY });
  }
  return new Promise(
    (resolve, reject) => canvas.toBlob((blob) => blob ? resolve(blob) : reject(), "image/jpeg", JPEG_QUALITY)
  );
}
var shrinkOnCanvas = async (photo, maxSide) => {
  if (typeof OffscreenCanvas === "undefined" || "uri" in photo) return null;
  const source = "getContext" in photo ? photo : new Blob([photo]);
  const picture = await decoded(source).catch(() => null);
  if (!picture) return null;
  try {
    const { width, height } = picture;
    const scale = maxSide / Math.max(width, height);
    if (scale >= 1) return null;
    const smaller = new OffscreenCanvas(Math.ceil(width * scale), Math.ceil(height * scale));
    const context = smaller.getContext("2d");
    if (!context) return null;
    context.imageSmoothingQuality = "high";
    context.drawImage(picture, 0, 0, smaller.width, smaller.height);
    return { smaller, width, height, scale };
  } finally {
    picture.close();
  }
};
async function decoded(source) {
  if (source instanceof Blob) {
    if (source.size < WORTH_SHRINKING_BYTES) return null;
    const head = await source.slice(0, METADATA_BYTES).arrayBuffer();
    const text = new TextDecoder("latin1").decode(head);
    if (!text.startsWith("\xFF\xD8\xFF") || UNUSUAL_TURN.test(text)) return null;
  }
  return createImageBitmap(source);
}
var wantsMorePixels = ({ faces }) => (faces ?? []).some(
  ({ box, problems }) => problems?.includes("too_small") || Math.min(box.x2 - box.x1, box.y2 - box.y1) < 20
);
function enlarged(answer, width, height) {
  const scales = { x: width / answer.image.width, y: height / answer.image.height };
  const mapped = withNumbers(
    answer,
    (name, value) => /^[xy][12]?$/.test(name) ? Math.round(value * scales[name[0]] * 10) / 10 : value
  );
  return { ...mapped, image: { ...answer.image, width, height } };
}
function withNumbers(value, change) {
  if (Array.isArray(value)) return value.map((item) => withNumbers(item, change));
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries(value).map(([name, field]) => {
    if (["scores", "action_units", "extra"].includes(name)) return [name, field];
    return [name, typeof field === "number" ? change(name, field) : withNumbers(field, change)];
  });
  return Object.fromEntries(fields);
}

// src/stream.ts
var MOST_CARRIED_ALARMS = 32;
var PASSING = ["timeout", "upload_timeout", "overloaded", "backend_unavailable"];
var Stream = class {
  connection;
  openedAt = performance.now();
  options;
  socket;
  control = new AbortController();
  isBusy = false;
  frames = 0;
  alarms = /* @__PURE__ */ new Map();
  // by track, in shares of the picture
  toClose = /* @__PURE__ */ new Set();
  carried = [];
  // the tracks that this socket knows as 1, 2 and so on
  firstId = 0;
  // what is added to the ids of its other tracks
  lastId = 0;
  constructor(connection, options) {
    this.connection = connection;
    this.options = options;
  }
  /** Sends a frame, and waits for its reply. Await each one before you send the next. */
  async analyze(frame, timeS) {
    if (this.isBusy) throw new Error("A stream takes one frame at a time; await the last one.");
    const { signal } = this.control;
    const time_s = timeS ?? (performance.now() - this.openedAt) / 1e3;
    const giveUpAt = performance.now() + (this.connection.options.reconnectS ?? 60) * 1e3;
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
          if (performance.now() + waitS * 1e3 > giveUpAt) throw error;
          await pause(waitS, signal).catch(() => Promise.reject(closed()));
        }
      }
    } finally {
      if (!signal.aborted) this.isBusy = false;
    }
  }
  /** The next reply no longer lists it in `open_alarms`. */
  closeAlarm(trackId) {
    if (this.alarms.delete(trackId)) this.toClose.add(trackId);
  }
  /** They hold from the next frame. Open alarms go on. */
  setOptions(options) {
    this.close();
    const quarters = ((options.turn ?? 0) - (this.options.turn ?? 0) + 360) % 360 / 90;
    for (let turned = 0; turned < quarters; turned++) {
      for (const [id, [x1, y1, x2, y2]] of this.alarms) {
        this.alarms.set(id, [1 - y2, x1, 1 - y1, x2]);
      }
    }
    this.options = options;
  }
  /** A frame in flight throws `closed`. A later one connects again, with the open alarms. */
  close() {
    this.control.abort();
    this.socket?.fail(closed());
    this.control = new AbortController();
    this.isBusy = false;
  }
  mayPass(error, tries) {
    if (error.code !== "unauthorized") return isGone(error) || PASSING.includes(error.code);
    return this.connection.forget(this.socket?.credential ?? "") && tries === 0;
  }
  async exchange(bytes, time_s, signal) {
    if (signal.aborted) throw closed();
    const socket = this.socket?.isOpen ? this.socket : await this.connect(signal);
    for (const id of this.toClose) {
      socket.send(
        JSON.stringify({ close_alarm: this.carried.indexOf(id) + 1 || id - this.firstId })
      );
    }
    socket.send(JSON.stringify({ time_s }));
    socket.send(bytes);
    const reply = await socket.next();
    if ("error" in reply) throw ApiError.of(reply.error);
    return reply;
  }
  async connect(signal) {
    (await this.connection.send(this.connection.address("models"), void 0, signal, 0)).end();
    const credential = await this.connection.credential(signal);
    if (signal.aborted) throw closed();
    const alarms = [...this.alarms].slice(0, MOST_CARRIED_ALARMS);
    this.carried = alarms.map(([id]) => id);
    this.firstId = this.lastId;
    this.toClose.clear();
    const open_alarms = alarms.length ? alarms.map(([, box]) => box) : void 0;
    const address = this.connection.address("stream", { ...this.options, open_alarms });
    const socket = new Socket(this.connection, address, credential);
    this.socket = socket;
    await socket.next();
    return socket;
  }
  /** A new socket counts from the start again, so its ids are moved past those that were used. */
  taken(reply) {
    const ours = withNumbers({ ...reply, frame: this.frames++ }, (name, value) => {
      if (name !== "track_id" && name !== "merged_into") return value;
      const id = this.carried[value - 1] ?? value + this.firstId;
      this.lastId = Math.max(this.lastId, id);
      return id;
    });
    const { width, height } = ours.image;
    const open = ours.open_alarms.map(({ track_id }) => track_id);
    this.toClose = new Set(open.filter((id) => this.toClose.has(id)));
    ours.open_alarms = ours.open_alarms.filter(({ track_id }) => !this.toClose.has(track_id));
    this.alarms = new Map(
      ours.open_alarms.map(({ track_id, box }) => {
        const [x1, x2] = shares(box.x1 / width, box.x2 / width);
        const [y1, y2] = shares(box.y1 / height, box.y2 / height);
        return [track_id, [x1, y1, x2, y2]];
      })
    );
    return ours;
  }
};
function shares(from, to) {
  const start = Math.min(Math.max(from, 0), 0.99);
  return [start, Math.min(Math.max(to, start + 0.01), 1)];
}
var closed = () => new ApiError("closed", "The stream was closed.");
var Socket = class {
  credential;
  socket;
  timeoutS;
  failure;
  waiter;
  constructor({ options, timeoutS }, address, credential) {
    const Kind = options.WebSocket ?? globalThis.WebSocket;
    if (!Kind) throw new Error("There is no WebSocket here; give the client one, as `ws` has.");
    const key = encodeURIComponent(credential).replace(/\(/g, "%28").replace(/\)/g, "%29");
    const url = /^http/.test(address) ? address : new URL(address, location.href).href;
    const protocols = ["vision-gateway", ...key ? [`key.${key}`] : []];
    this.credential = credential;
    this.timeoutS = timeoutS;
    this.socket = new Kind(url.replace("http", "ws"), protocols);
    this.socket.onopen = () => this.waiter?.resolve({});
    this.socket.onclose = this.socket.onerror = () => this.fail(unreachable());
    this.socket.onmessage = ({ data }) => {
      const reply = parsed(data);
      if ("error" in reply && reply.frame === null) this.fail(ApiError.of(reply.error));
      else this.waiter?.resolve(reply);
    };
  }
  get isOpen() {
    return !this.failure;
  }
  send(message) {
    if (this.isOpen) this.socket.send(message);
  }
  /** Its opening, and after that each frame's reply. */
  next() {
    const timer = setTimeout(() => this.fail(timedOut()), this.timeoutS * 1e3);
    return new Promise((resolve, reject) => {
      this.waiter = { resolve, reject };
      if (this.failure) reject(this.failure);
    }).finally(() => clearTimeout(timer));
  }
  fail(error) {
    if (this.failure) return;
    this.failure = error;
    this.waiter?.reject(error);
    this.socket.close();
  }
};

// src/client.ts
var Client = class {
  connection;
  constructor(options = {}) {
    this.connection = new Connection(options);
  }
  /** Coordinates are those of the photo that you gave, even if a smaller one was sent. */
  async analyze(photo, options = {}) {
    const { maxSide = 2560, shrink = shrinkOnCanvas } = this.connection.options;
    const isWanted = maxSide < Infinity && options.detail !== "high" && typeof photo === "object";
    const shrunk = isWanted && await shrink(photo, maxSide);
    if (shrunk) {
      const min_face_size = options.min_face_size && options.min_face_size * shrunk.scale;
      const smaller = await bytesOf(shrunk.smaller);
      const answer = await this.json("analyze", smaller, {
        ...options,
        min_face_size
      });
      if (!wantsMorePixels(answer)) return enlarged(answer, shrunk.width, shrunk.height);
    }
    return this.json("analyze", await bytesOf(photo), options);
  }
  /** The picture with its results drawn on, or its faces hidden. */
  async annotate(photo, { signal, ...options } = {}) {
    const address = this.connection.address("annotate", options);
    const { response, read, end } = await this.connection.send(
      address,
      await bytesOf(photo),
      signal
    );
    const hidden = response.headers.get("X-Faces-Hidden");
    const picture = await read(response.blob()).finally(end);
    return { picture, facesHidden: hidden === null ? null : Number(hidden) };
  }
  /** The ovals that would hide its faces. */
  async covers(photo, options = {}) {
    return this.json("covers", await bytesOf(photo), options);
  }
  async classify(photo, options = {}) {
    return this.json("classify", await bytesOf(photo), options);
  }
  models(options = {}) {
    return this.json("models", void 0, options);
  }
  /** For your server, which holds the key, to hand to a page or an app. */
  createToken(request) {
    return this.json("tokens", JSON.stringify(request), {});
  }
  /** Each sampled frame, as it is analyzed. A damaged file throws after its good frames. */
  async *video(file, { signal, ...options } = {}) {
    const address = this.connection.address("video", options);
    const answer = await this.connection.send(address, await bytesOf(file), signal);
    try {
      for await (const text of lines(answer)) {
        const line = parsed(text);
        if ("error" in line) throw ApiError.of(line.error);
        if ("done" in line) return;
        yield line;
      }
      throw new ApiError("unreachable", "The gateway's answer stopped before the video's end.");
    } finally {
      answer.end();
    }
  }
  /** For live frames. It connects at the first one. */
  stream(options = {}) {
    return new Stream(this.connection, options);
  }
  async json(route, body, { signal, ...options }) {
    const address = this.connection.address(route, options);
    const { response, read, end } = await this.connection.send(address, body, signal);
    return parsed(await read(response.text()).finally(end));
  }
};
async function* lines({ response, read }) {
  if (!response.body) {
    yield* (await read(response.text())).split("\n").slice(0, -1);
    return;
  }
  const [reader, decoder] = [response.body.getReader(), new TextDecoder()];
  for (let rest = ""; ; ) {
    const { value, done } = await read(reader.read());
    if (done) return;
    const parts = (rest + decoder.decode(value, { stream: true })).split("\n");
    rest = parts.pop() ?? "";
    yield* parts;
  }
}
export {
  ApiError,
  Client
};

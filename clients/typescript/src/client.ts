import { type Answer, type ClientOptions, Connection } from "./connection.js";
import { ApiError, parsed } from "./errors.js";
import {
  type Bytes,
  bytesOf,
  enlarged,
  type Media,
  shrinkOnCanvas,
  wantsMorePixels,
} from "./media.js";
import { Stream } from "./stream.js";
import type * as api from "./types.js";

/** A route's options, as the HTTP API names them, and a signal to abort the call. */
export type Request<Options = object> = Options & { signal?: AbortSignal };

export class Client {
  private readonly connection: Connection;

  constructor(options: ClientOptions = {}) {
    this.connection = new Connection(options);
  }

  /** Coordinates are those of the photo that you gave, even if a smaller one was sent. */
  async analyze(photo: Media, options: Request<api.AnalyzeOptions> = {}): Promise<api.Analysis> {
    const { maxSide = 2560, shrink = shrinkOnCanvas } = this.connection.options;
    const isWanted = maxSide < Infinity && options.detail !== "high" && typeof photo === "object";
    const shrunk = isWanted && (await shrink(photo, maxSide));
    if (shrunk) {
      const min_face_size = options.min_face_size && options.min_face_size * shrunk.scale;
      const smaller = await bytesOf(shrunk.smaller);
      const answer = await this.json<api.Analysis>("analyze", smaller, {
        ...options,
        min_face_size,
      });
      if (!wantsMorePixels(answer)) return enlarged(answer, shrunk.width, shrunk.height);
    }
    return this.json("analyze", await bytesOf(photo), options);
  }

  /** The picture with its results drawn on, or its faces hidden. */
  async annotate(
    photo: Media,
    { signal, ...options }: Request<api.AnnotateOptions> = {},
  ): Promise<{ picture: Blob; facesHidden: number | null }> {
    const address = this.connection.address("annotate", options);
    const { response, read, end } = await this.connection.send(
      address,
      await bytesOf(photo),
      signal,
    );
    const hidden = response.headers.get("X-Faces-Hidden");
    const picture = await read(response.blob()).finally(end);
    return { picture, facesHidden: hidden === null ? null : Number(hidden) };
  }

  /** The ovals that would hide its faces. */
  async covers(photo: Media, options: Request<api.CoversOptions> = {}) {
    return this.json<api.Schemas["Covers"]>("covers", await bytesOf(photo), options);
  }

  async classify(photo: Media, options: Request<api.ClassifyOptions> = {}) {
    return this.json<api.Schemas["Classes"]>("classify", await bytesOf(photo), options);
  }

  models(options: Request = {}): Promise<api.Schemas["ModelList"]> {
    return this.json("models", undefined, options);
  }

  /** For your server, which holds the key, to hand to a page or an app. */
  createToken(request: { subject: string; ttl_s?: number; rate_limit?: string }) {
    return this.json<api.Schemas["Token"]>("tokens", JSON.stringify(request), {});
  }

  /** Each sampled frame, as it is analyzed. A damaged file throws after its good frames. */
  async *video(
    file: Media,
    { signal, ...options }: Request<api.VideoOptions> = {},
  ): AsyncGenerator<api.FrameAnalysis> {
    const address = this.connection.address("video", options);
    const answer = await this.connection.send(address, await bytesOf(file), signal);
    try {
      for await (const text of lines(answer)) {
        const line = parsed<api.FrameAnalysis | { done: true } | { error: api.Problem }>(text);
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
  stream(options: api.StreamOptions = {}): Stream {
    return new Stream(this.connection, options);
  }

  private async json<Value>(
    route: string,
    body: Bytes | string | undefined,
    { signal, ...options }: Request<Record<string, unknown>> | Request,
  ): Promise<Value> {
    const address = this.connection.address(route, options);
    const { response, read, end } = await this.connection.send(address, body, signal);
    return parsed(await read(response.text()).finally(end));
  }
}

async function* lines({ response, read }: Answer): AsyncGenerator<string> {
  if (!response.body) {
    // React Native gives a body only when it is whole.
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

export { Client, type Request } from "./client.js";
export type { ClientOptions } from "./connection.js";
export { ApiError, type ErrorCode } from "./errors.js";
export type { Media, Shrink } from "./media.js";
export type { Stream } from "./stream.js";
export type * from "./types.js";

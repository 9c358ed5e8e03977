import type { Problem } from "./types.js";

/** The gateway's codes, and those of failures that it had no part in. */
export type ErrorCode =
  | Problem["code"]
  | "unreachable"
  | "timeout"
  | "unexpected_response"
  | "unreadable_file"
  | "no_token"
  | "closed";

/** Every way that a call fails, but for an abort, which throws its signal's reason. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly code: ErrorCode;
  readonly status: number | undefined;
  /** The cause, where one code has several. */
  readonly reason: string | undefined;
  readonly requestId: string | undefined;
  readonly retryAfterS: number | undefined;

  constructor(code: ErrorCode, detail: string, more: Partial<Problem> = {}, retryAfterS?: number) {
    super(detail);
    this.code = code;
    this.status = more.status;
    this.reason = more.reason ?? undefined;
    this.requestId = more.request_id;
    this.retryAfterS = retryAfterS;
  }

  static of(problem: Problem, retryAfterS?: number): ApiError {
    return new ApiError(problem.code, problem.detail, problem, retryAfterS);
  }
}

export const unreachable = (): ApiError =>
  new ApiError(
    "unreachable",
    "The gateway does not answer. Check that it is running, and your connection.",
  );

export const timedOut = (): ApiError =>
  new ApiError("timeout", "The gateway has stopped answering. Check that it is running.");

export async function refusal(response: Response): Promise<ApiError> {
  const wait = response.headers.get("Retry-After") ?? "";
  const retryAfterS = /^\d+$/.test(wait) ? Number(wait) : undefined;
  const problem: Problem | null = await response.json().catch(() => null);
  if (problem?.code && problem.detail) return ApiError.of(problem, retryAfterS);
  const { status } = response; // a proxy's page, perhaps
  const detail = `The server answered HTTP ${status}.`;
  return new ApiError("unexpected_response", detail, { status }, retryAfterS);
}

/** A proxy answers for a gateway that is gone with a page of its own. */
export const isGone = ({ code, status = 0 }: ApiError): boolean =>
  code === "unreachable" ||
  code === "no_token" ||
  (code === "unexpected_response" && status >= 502 && status <= 504);

export function parsed<Value>(text: string): Value {
  try {
    return JSON.parse(text);
  } catch {
    throw new ApiError(
      "unexpected_response",
      "The server's answer is not JSON. Check its address.",
    );
  }
}

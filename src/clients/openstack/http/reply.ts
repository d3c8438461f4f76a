import { z } from "zod";
import { messageOf, RolloutError } from "../../../lib/errors.ts";
import type { Reason } from "../../../lib/reasons.ts";

export interface Reply {
  readonly service: string;
  /** Messages name the request by this text. */
  readonly about: string;
  readonly status: number;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** This is undefined if the body is not JSON. */
  readonly json: unknown;
  /** The roles that the service asks for, if `member` may not be enough. */
  readonly roles?: string | undefined;
}

/** Returns the wait that a busy service asks for in Retry-After, which holds seconds or a date, or else 0. */
export function retryAfterMsOf({ status, headers }: Reply): number {
  // Older rate limiters answer 413. So does Cinder when a quota is exceeded, but with a wait of 0.
  if (![413, 429, 503].includes(status)) return 0;
  const written = String(headers["retry-after"]).trim();
  if (/^\d+(\.\d+)?$/.test(written)) return Number(written) * 1000;
  // A date is compared with the service's own clock, because ours may differ.
  return Math.max(0, Date.parse(written) - (Date.parse(String(headers.date)) || Date.now())) || 0;
}

/** Formats a URL without its user name, password or query, any of which may be secret. */
export const addressOf = (url: URL): string => `${url.origin}${url.pathname}`;

const magnumError = z.object({ errors: z.array(z.object({ detail: z.string() })) });
const octaviaError = z.object({ faultstring: z.string() });
const pecanError = z.object({ description: z.string() });
const withMessage = z.object({ message: z.string() });
/** https://www.rfc-editor.org/rfc/rfc6749#section-5.2 */
const oauthError = z.object({
  error: z.enum([
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
  ]),
});
const MAX_DETAIL_LENGTH = 500;

/**
 * Extracts the error text. Magnum sends a list of errors, Glance and Octavia send one at the top level, and the other
 * services nest one under a key that names its kind. Below a pool that is gone, Octavia's web framework answers in a
 * form of its own.
 */
function detailOf(json: unknown): string {
  const listed = magnumError.safeParse(json).data?.errors[0]?.detail ?? octaviaError.safeParse(json).data?.faultstring;
  const candidates: unknown[] = [json, ...Object.values<unknown>({ ...(json as object) })];
  const message = candidates.map((item) => withMessage.safeParse(item).data?.message).find(Boolean);
  const text = listed ?? message ?? pecanError.safeParse(json).data?.description ?? "";
  // Glance leaves HTML line breaks in its JSON.
  return text
    .replace(/(\s|<br \/>)+/g, " ")
    .trim()
    .slice(0, MAX_DETAIL_LENGTH);
}

/** Nova's limits on ports, and Keystone's unified limits, refuse without the word "quota". */
const OVER_QUOTA = /quota|\bover (a|the) limit\b|\bMaximum number of .* exceeded/i;

function reasonOf(status: number, detail: string): Reason {
  if (status === 401) return "CloudAuthFailed";
  // Nova refuses a request that exceeds a quota with 403, Cinder with 413 and Neutron with 409.
  if ([403, 409, 413].includes(status) && OVER_QUOTA.test(detail)) return "QuotaExceeded";
  if (status === 403) return "CloudForbidden";
  // A redirect, or a 502, 503 or 504 without an OpenStack error in it, comes from a proxy in front of the service.
  return status < 400 || (status >= 502 && detail === "") ? "CloudUnreachable" : "CloudError";
}

export class ReplyError extends RolloutError {
  readonly status: number;
  /** This is the service's own error text. It is empty if something else answered, such as a proxy. */
  readonly detail: string;
  /** An OAuth 2.0 server's error code. Only the standard ones are kept, since other text may quote a secret. */
  readonly oauthError: z.infer<typeof oauthError>["error"] | undefined;
  readonly mayHaveActed: boolean;

  constructor(reply: Reply) {
    const { service, about, status, json, roles = "the member role" } = reply;
    const detail = detailOf(json);
    const reason = reasonOf(status, detail);
    const remedy =
      reason === "CloudForbidden" ? ` Give the user or application credential ${roles} in this project.` : "";
    super(
      reason,
      `${service} answered ${status} to ${about}${detail ? `: ${detail.replace(/\.$/, "")}` : ""}.${remedy}`,
      {
        transient: status === 408 || status === 429 || (status >= 500 && status !== 501) || retryAfterMsOf(reply) > 0,
      },
    );
    this.status = status;
    this.detail = detail;
    this.oauthError = oauthError.safeParse(json).data?.error;
    this.mayHaveActed = status >= 500;
  }
}

const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;
const TLS_ERROR = /CERT|^UNABLE_TO_|^ERR_(OSSL|SSL|TLS)_/;

export class ConnectionError extends RolloutError {
  readonly mayHaveActed: boolean;

  constructor(service: string, about: string, cause: unknown) {
    const code = z.object({ code: z.string() }).safeParse(cause).data?.code ?? "";
    const tls = TLS_ERROR.test(code);
    const remedy = tls
      ? "Check the cloud's cacert, cert and key settings (OS_CACERT, OS_CERT, OS_KEY)."
      : "Check the address, the network and any proxy variables.";
    super("CloudUnreachable", `${service} did not answer ${about}: ${messageOf(cause).trim() || code}. ${remedy}`, {
      transient: !tls,
    });
    this.mayHaveActed = !tls && !NEVER_CONNECTED.test(code);
  }
}

export const hasStatus = (error: unknown, ...statuses: readonly number[]): error is ReplyError =>
  error instanceof ReplyError && statuses.includes(error.status);

/** The request failed in a way that leaves open whether it was carried out. */
export const isLostReply = (error: unknown): error is ReplyError | ConnectionError =>
  (error instanceof ReplyError || error instanceof ConnectionError) && error.mayHaveActed;

/**
 * Returns undefined if the service itself says that the resource is missing. Any other 404 is thrown, because it may
 * come from a proxy.
 */
export async function unlessMissing<T>(request: Promise<T>, notFoundPattern: RegExp): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasStatus(error, 404) && notFoundPattern.test(error.detail)) return undefined;
    throw error;
  }
}

export function parseReply<T>(reply: Reply, schema: z.ZodType<T>): T {
  const result = schema.safeParse(reply.json);
  if (result.success) return result.data;
  const path = result.error.issues[0]?.path.join(".");
  const problem = reply.json === undefined ? "it is not JSON" : `"${path ?? ""}" is missing or of the wrong kind`;
  // A reply that is not JSON is transient, because a gateway may send its maintenance page with status 200.
  throw new RolloutError(
    reply.json === undefined ? "CloudUnreachable" : "CloudError",
    `${reply.service}'s reply to ${reply.about} cannot be used: ${problem}. Check that the address is ${reply.service}'s.`,
    { transient: reply.json === undefined },
  );
}

/** Returns undefined if the request is answered with one of these statuses. */
export async function unlessStatus<T>(request: Promise<T>, ...statuses: readonly number[]): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  }
}

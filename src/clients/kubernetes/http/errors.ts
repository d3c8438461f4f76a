import { isTransient, messageOf, RolloutError } from "../../../lib/errors.ts";
import type { Reason } from "../../../lib/reasons.ts";

/** The Status object in which the API server describes a failure. */
export interface ApiStatus {
  readonly kind?: string;
  readonly code?: number;
  readonly reason?: string;
  readonly message?: string;
  readonly details?: { readonly causes?: readonly { readonly reason?: string; readonly message?: string }[] };
}

/** The server answered with an error status. */
export class ApiError extends RolloutError {
  readonly code: number;
  /** This is undefined if the reply had no Status, as when it came from a proxy or from API Priority and Fairness. */
  readonly status: ApiStatus | undefined;

  /**
   * An API server that has just started answers 403 until it has loaded its RBAC rules, so `mayBeStarting` makes a 403
   * transient.
   */
  constructor(about: string, code: number, status: ApiStatus | undefined, mayBeStarting = false) {
    const detail = status?.message ? `: ${status.message}` : ".";
    const advice = isRbacDenial(code, status)
      ? ". Grant that right; docs/reference/kubernetes.md lists all that are needed."
      : "";
    super(reasonOf(code, status), `Kubernetes answered ${code} to ${about}${detail}${advice}`, {
      transient: code === 408 || code === 429 || code >= 500 || (mayBeStarting && isRbacDenial(code, status)),
    });
    this.code = code;
    this.status = status;
  }
}

function reasonOf(code: number, status: ApiStatus | undefined): Reason {
  if (isRbacDenial(code, status)) return "KubernetesForbidden";
  // A 502, 503 or 504 without a Status comes from a proxy or a load balancer that cannot reach the API server.
  return code >= 502 && !status ? "KubernetesUnreachable" : "KubernetesError";
}

const isRbacDenial = (code: number, status: ApiStatus | undefined): boolean =>
  code === 403 && / cannot \w+ (resource|path) /.test(status?.message ?? "");

/** No reply came, so the request may or may not have been acted on. */
export class ConnectionError extends RolloutError {
  constructor(server: string, about: string, cause: unknown) {
    // When every address of a host name fails, Node throws an AggregateError that has no message of its own.
    const detail = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause).trim();
    super(
      "KubernetesUnreachable",
      `Kubernetes at ${server} did not answer ${about} (${detail}). Check the network and the kubeconfig.`,
      { transient: true },
    );
  }
}

export const hasCode = (error: unknown, code: number): boolean => error instanceof ApiError && error.code === code;

export const isForbidden = (error: unknown): boolean => hasCode(error, 403) && !isTransient(error);

// A proxy with no route, or a webhook, may answer 404 or 409 about an object that is there and unchanged.
const hasReason = (error: unknown, ...reasons: string[]): boolean =>
  error instanceof ApiError && reasons.includes(error.status?.reason ?? "") && !isAdmissionDenial(error);

export const isNotFound = (error: unknown): boolean => hasReason(error, "NotFound");

export const isConflict = (error: unknown): boolean => hasReason(error, "Conflict", "AlreadyExists");

/** Tells whether the object has changed or gone since it was read. */
export const isConflictOrNotFound = (error: unknown): boolean => isConflict(error) || isNotFound(error);

/**
 * Admission webhooks and policies choose their own status code, so only the API server's wording identifies a denial.
 */
export const isAdmissionDenial = ({ status }: ApiError): boolean =>
  /^admission webhook |ValidatingAdmissionPolicy '/.test(status?.message ?? "");

/** Returns a `catch` handler that turns the expected error into undefined, and rethrows any other. */
export const ignoring =
  (isExpected: (error: unknown) => boolean) =>
  (error: unknown): undefined => {
    if (isExpected(error)) return undefined;
    throw error;
  };

/** Sends one request of a login, and words its failure. */
import { RolloutError, transientError } from "../../../lib/errors.ts";
import { cloudConfigError } from "../auth/clouds-yaml.ts";
import type { Credentials } from "../auth/credentials.ts";
import { addressOf, type Reply, ReplyError } from "./reply.ts";
import type { HttpRequest, Transport } from "./transport.ts";

export interface LoginContext {
  readonly credentials: Pick<Credentials, "source" | "method" | "authUrl">;
  readonly transport: Transport;
}

export interface LoginRequest<T> extends Omit<HttpRequest, "repeatable"> {
  readonly read: (reply: Reply) => T;
  /** Returns the sentence that tells the user what to do about a refusal. */
  readonly remedy: (refusal: ReplyError) => string;
}

export async function sendLoginRequest<T>(context: LoginContext, request: LoginRequest<T>): Promise<T> {
  const { read, ...call } = request;
  try {
    return read(await context.transport.send({ followsRedirects: false, ...call, repeatable: true }));
  } catch (error) {
    throw error instanceof RolloutError ? loginErrorOf(error, context, request) : error;
  }
}

/** The server's own error text is left out, because it can quote the request, which holds a secret. */
function loginErrorOf(
  error: RolloutError,
  { credentials }: LoginContext,
  request: LoginRequest<unknown>,
): RolloutError {
  const { source, method } = credentials;
  if (!(error instanceof ReplyError)) {
    const message = `cannot log in with ${source}. ${error.message}`;
    return error.transient
      ? transientError(error.reason, `cloud: ${message}`)
      : cloudConfigError(message, error.reason);
  }
  const code = error.oauthError ? ` (${error.oauthError})` : "";
  const answer = `${request.service} at ${addressOf(request.url)} answered ${error.status}${code} to the ${method} from ${source}.`;
  if (error.transient) return transientError(error.reason, `${answer} Try again later.`);
  const redirect = error.status > 300 && error.status < 400 ? " Credentials do not follow this redirect." : "";
  return cloudConfigError(`${answer}${redirect} ${request.remedy(error)}`);
}

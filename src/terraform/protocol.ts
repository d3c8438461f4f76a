/**
 * The messages between the provider in terraform/ and this process, each a line of JSON. This process first writes its
 * release. It then answers each request with any number of `{ id, log }` and one reply. Requests may overlap.
 */
import type { CloudScope } from "../service/index.ts";

/** This stands for a value of any type that is not known yet. */
export const UNKNOWN = "5b0e6f0c-unknown-until-apply";

/** A resource's attributes under Terraform's names. Those that are not set are null. */
export type Attributes = Readonly<Record<string, unknown>>;

/** Terraform keeps this with a resource, and passes it from a plan to its apply. Later releases must be able to read it. */
export interface PrivateState {
  readonly seenIn?: CloudScope | undefined;
  readonly groups?: readonly string[] | undefined;
  /** Only the plan can tell a delete whether it ends the pool or is half of a replacement. */
  readonly planned?: "destroy" | "keep" | undefined;
  /** The keys of the pools that the planned resource would take over. It has only names while its cluster is unknown. */
  readonly successor?: readonly string[] | undefined;
  /** A replacement is planned twice, and this shows that the second plan is of the same resource. */
  readonly claim?: string | undefined;
}

export interface Request {
  readonly id: number;
  /** `cancel` interrupts the request with the same id, which still gets its reply. */
  readonly method: "validate" | "plan" | "apply" | "read" | "delete" | "import" | "cancel";
  /** The state, unless the resource is new. */
  readonly prior?: Attributes | undefined;
  /** The config or the plan, unless the resource is to be destroyed. */
  readonly planned?: Attributes | undefined;
  readonly private?: PrivateState | undefined;
  readonly importId?: string | undefined;
}

export interface Diagnostic {
  readonly severity: "error" | "warning";
  readonly summary: string;
  readonly detail: string;
  /** The top-level attribute that Terraform points at. */
  readonly attribute?: string | undefined;
}

export interface Result {
  /** These are laid over the plan, or in a read over the state. An apply without them leaves the state as it was. */
  readonly attributes?: Attributes | undefined;
  readonly private?: PrivateState | undefined;
  /** The resource leaves the state. */
  readonly gone?: true;
}

/** One request while it is being answered. */
export interface Call extends Pick<Request, "prior" | "planned" | "private" | "importId"> {
  readonly signal: AbortSignal;
  report(...diagnostics: Diagnostic[]): void;
  log(text: string): void;
}

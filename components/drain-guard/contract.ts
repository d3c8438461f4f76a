/** A DrainGuard passes these inputs to its provider. Pulumi stores them, so none may change its meaning. */

export interface DrainInputs {
  /** Pulumi's id of the guarded resource, which for a server is Nova's. A new one replaces the drain. */
  readonly resourceId: string;
  /** The node group's name, or undefined if the guarded resource is a server. */
  readonly nodeGroup?: string | undefined;
  readonly access: Readonly<Record<string, unknown>>;
  /** The guard's settings as the user wrote them. */
  readonly settings: Readonly<Record<string, unknown>>;
  /** Pulumi will not delete the guarded resource, only forget it. */
  readonly retained?: boolean | undefined;
  readonly __origin: { readonly urn: string; readonly guard: string };
  readonly __provider: string;
}

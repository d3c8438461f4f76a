/** What a DrainGuard and its provider agree on. It is stored in Pulumi's state, so none of it may change meaning. */

export interface DrainInputs {
  /** Pulumi's id of the guarded resource, which for a server is Nova's. A new one replaces the drain. */
  readonly resourceId: string;
  /** Absent for a server. */
  readonly nodeGroup?: string | undefined;
  readonly access: Readonly<Record<string, unknown>>;
  /** As the user wrote them. */
  readonly settings: Readonly<Record<string, unknown>>;
  /** Pulumi will not delete the guarded resource, only forget it. */
  readonly retained?: boolean | undefined;
  readonly __origin: { readonly urn: string; readonly guard: string };
  readonly __provider: string;
}

import { RunError } from "@pulumi/pulumi";

/** Pulumi would print a stack, and take half a minute over it. */
export const userError = (message: string): Error => Object.assign(new RunError(message), { stack: undefined });

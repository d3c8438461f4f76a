import { RunError } from "@pulumi/pulumi";

/** Makes an error with no stack trace. Pulumi would otherwise print one, which can take it half a minute. */
export const userError = (message: string): Error => Object.assign(new RunError(message), { stack: undefined });

/** The name of the npm package, for messages that ask for an upgrade. */
export const PACKAGE_NAME = "pulumi-node-rollout";

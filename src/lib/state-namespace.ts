/** The journals and the lock are kept in this namespace. */
export const STATE_NAMESPACE = "kube-system";

/** These ConfigMaps list the bootstrap tokens. Each holds at least 2,500, and the next is used only while it is full. */
export const TOKEN_LEDGERS = ["", ".2", ".3", ".4"].map((suffix) => `node-rollout.tokens${suffix}`);

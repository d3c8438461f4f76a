/** The journals and the lock are kept in this namespace. */
export const STATE_NAMESPACE = "kube-system";

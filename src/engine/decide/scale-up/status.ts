/** "outOfQuota" means that the surge has room for a server, and the quota has none. */
export type ScaleUpStatus = "growing" | "outOfQuota" | "idle";

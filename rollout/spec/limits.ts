export const MAX_POOL_SIZE = 10_000;

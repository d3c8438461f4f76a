export type SoakStatus = "due" | "running" | "over";

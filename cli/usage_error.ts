/** The command was given wrongly, and nothing was done. The exit code is 2. */
export class UsageError extends Error {}

const MAY_HOLD_SECRETS = new Set(["auth", "hello", "acl", "config", "migrate", "sentinel"]);
const ECHOED_ARGUMENTS = /, with args beginning with:.*|(?<=SETUSER modifier) '.*'/;

/** Strips passwords from an error reply: iovalkey attaches the arguments, and the server echoes. */
export function hideSecrets(error: Error & { command?: { name: string; args: unknown[] } }): void {
  if (!error.command || !MAY_HOLD_SECRETS.has(error.command.name)) return;
  error.command.args = [];
  error.stack = error.stack?.replace(ECHOED_ARGUMENTS, "");
  error.message = error.message.replace(ECHOED_ARGUMENTS, "");
}

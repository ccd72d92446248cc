import { formatDuration } from "../../formats/text.ts";

export function timeUntil(expiresAt: number): string {
  const left = expiresAt - Date.now();
  // A backup or an export shows entries whose time has passed since.
  return left < -1000 ? `${formatDuration(-left)} ago` : `in ${formatDuration(Math.max(0, left))}`;
}

export function describeExpiry(expiresAt: number): string {
  return `${new Date(expiresAt).toJSON() ?? expiresAt} (${timeUntil(expiresAt)})`;
}

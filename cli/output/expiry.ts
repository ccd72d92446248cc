import { formatDuration } from "../../formats/text.ts";

export function timeUntil(expiresAt: number): string {
  return `in ${formatDuration(Math.max(0, expiresAt - Date.now()))}`;
}

export function describeExpiry(expiresAt: number): string {
  return `${new Date(expiresAt).toJSON() ?? expiresAt} (${timeUntil(expiresAt)})`;
}

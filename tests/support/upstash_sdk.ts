import { Redis } from "@upstash/redis";
import type { Redis as Required } from "@upstash/redis" with { "resolution-mode": "require" };

/**
 * The SDK's class under its CommonJS declarations. Libraries that ship only CommonJS types ask for
 * those, and TypeScript refuses them any imported `Redis`, whatever its transport.
 */
export const CommonJsRedis = Redis as unknown as typeof Required;

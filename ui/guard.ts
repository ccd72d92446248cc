// Who may see the page, and what the browser may do with it.
import { createHash, timingSafeEqual } from "node:crypto";
import type { Context, MiddlewareHandler } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import { STYLE } from "./assets/style.ts";
import { Problem } from "./problem.ts";

const COOKIE = "kvkit-ui-";

const HEADERS = {
  // The hash is for the page that asks for the token, which cannot fetch its style without one.
  "content-security-policy": "default-src 'none'; script-src 'self'; connect-src 'self'; " +
    `style-src 'self' 'sha256-${sha256(STYLE).toString("base64")}'; img-src 'self' data:; ` +
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
  // Without no-transform, Deno would compress a search, and hold its progress back.
  "cache-control": "no-store, no-transform",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY",
};

/** Adds the headers that a response has not set for itself. */
export const safeHeaders: MiddlewareHandler = async (context, next) => {
  await next();
  for (const [name, value] of Object.entries(HEADERS)) {
    if (!context.res.headers.has(name)) context.res.headers.set(name, value);
  }
};

/** A cookie is not enough: every port of this host counts as the same site, and gets it sent. */
export const sameOrigin: MiddlewareHandler = (context, next) => {
  const { req } = context;
  const [origin, site] = [req.header("origin"), req.header("sec-fetch-site") ?? "none"];
  const hosts = [hostOf(context), req.header("x-forwarded-host")];
  const followsLink = req.method === "GET" && req.header("sec-fetch-dest") === "document";
  const isOwn = (origin === undefined || hosts.includes(URL.parse(origin)?.host ?? "")) &&
    (site === "same-origin" || site === "none" || followsLink);
  if (isOwn) return next();
  throw new Problem(
    403,
    "This request came from another site, or through a proxy that hides Host.",
  );
};

/** Exchanges `?token=` for a cookie, and lets nothing through without one of the two. */
export function requireToken(token: string): MiddlewareHandler {
  return async (context, next) => {
    const { searchParams, pathname, protocol } = new URL(context.req.url);
    const host = hostOf(context);
    // The cookie does not reveal the token, and is no good under another host name.
    const pass = sha256(JSON.stringify([host, token])).toString("base64url");
    const inAddress = searchParams.get("token");
    const given = inAddress ?? /^Bearer (.*)/i.exec(context.req.header("authorization") ?? "")?.[1];
    const hasToken = given !== undefined && isSame(given, token);
    if (hasToken && inAddress !== null && context.req.method === "GET") {
      // Cookies are shared between ports. Without a path, the browser takes that of the page.
      setCookie(context, COOKIE + sha256(host + pathname).toString("hex", 0, 4), pass, {
        httpOnly: true,
        sameSite: "Lax",
        secure: protocol === "https:" || context.req.header("x-forwarded-proto") === "https",
        path: "",
      });
      searchParams.delete("token");
      return context.redirect(`?${searchParams.size > 0 ? searchParams : "view=data"}`, 303);
    }
    const hasCookie = inAddress === null && Object.entries(getCookie(context))
      .some(([name, value]) => name.startsWith(COOKIE) && isSame(value, pass));
    if (hasToken || hasCookie) return await next();
    throw new Problem(
      401,
      given === undefined
        ? "Open the whole address that you were given, or enter its token."
        : "That token is not the right one.",
    );
  };
}

function hostOf({ req }: Context): string {
  return req.header("host") ?? new URL(req.url).host;
}

function isSame(a: string, b: string): boolean {
  return timingSafeEqual(sha256(a), sha256(b));
}

function sha256(text: string) {
  return createHash("sha256").update(text).digest();
}

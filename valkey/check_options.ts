type Options = Record<string, unknown>;

const USE_CREDENTIALS = "credentials: async () => ({ username, password, expiresAt })";
const USE_TLS = "Use a valkeys:// URL, or the option tls: {}.";
const RESP2_ONLY = "Leave it out: this client speaks RESP2, which every server does.";

const isOn = (value: unknown) => Boolean(value) && !/^(false|0)$/i.test(textOf(value));
const isResp3 = (value: unknown) => /^(resp)?3$/i.test(textOf(value));
const textOf = (value: unknown) => typeof value === "object" ? "" : String(value);

/**
 * Refuses the options of other clients that would change who logs in, or how the client speaks.
 * iovalkey ignores them. Libraries pass options of their own along, so all others are let through.
 *
 * @throws {TypeError} That says what to use, and never shows a value.
 */
export function checkOptions(given: object): void {
  const options = given as Options;
  const { credentials, username, password, tls } = options;
  if (credentials !== undefined && credentials !== null && typeof credentials !== "function") {
    throw new TypeError(`The option credentials must be a function, as in ${USE_CREDENTIALS}.`);
  }
  if (!/^(true|false)$/.test(textOf(options.telemetry ?? true))) {
    throw new TypeError("The option telemetry must be true or false.");
  }
  for (const name of ["username", "password", "sentinelUsername", "sentinelPassword"]) {
    const value = options[name];
    if (!(value instanceof Object) || value instanceof Uint8Array) continue;
    const advice = name.startsWith("sentinel")
      ? ""
      : ` For one that changes, use ${USE_CREDENTIALS}.`;
    throw new TypeError(`The option ${name} must be a string.${advice}`);
  }
  for (const name of ["credentialsProvider", "credentialProvider"]) {
    if (options[name]) refuse(name, `Use ${USE_CREDENTIALS}.`);
  }
  if (isResp3(options.protocol)) refuse("protocol: 3", RESP2_ONLY);
  if (isResp3(options.RESP)) refuse("RESP: 3", RESP2_ONLY);

  const url = URL.parse(textOf(options.url));
  if (!password && !credentials) {
    for (const name of ["pass", "auth_pass", "authPass", "auth"]) {
      if (options[name]) refuse(name, "Use password.");
    }
    if (url?.password) refuse("url", "Pass the URL as the first argument.");
  }
  if (options.user && !username && !credentials) refuse("user", "Use username.");
  if (tls) return;
  for (const name of ["ssl", "useTLS", "secure"]) if (isOn(options[name])) refuse(name, USE_TLS);
  if ((options.socket as Options | undefined)?.tls) refuse("socket.tls", USE_TLS);
  if (/^(rediss|valkeys)/.test(textOf(options.protocol))) refuse("protocol", USE_TLS);
  if (/^(rediss|valkeys):/.test(url?.href ?? "")) refuse("url", "Pass it as the first argument.");
}

/** A cluster reads the options of its connections only in `redisOptions`, or in a node. */
export function checkClusterOptions(given: object, redisOptions: object, nodes: unknown[]): void {
  const options = given as Options;
  const places = [redisOptions, ...nodes.filter((node) => node instanceof Object)] as Options[];
  for (const name of ["username", "password", "tls"]) {
    if (options[name] && !places.some((place) => place[name])) {
      throw new TypeError(`A cluster takes the option ${name} in redisOptions.`);
    }
  }
  for (const place of [options, ...places]) checkOptions({ ...redisOptions, ...place });
}

function refuse(name: string, advice: string): never {
  throw new TypeError(`The option ${name} is not supported. ${advice}`);
}

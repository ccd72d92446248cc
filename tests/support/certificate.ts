import { execFileSync } from "node:child_process";

/** A fresh self-signed certificate for `names`, and its key. Needs `openssl`. */
export function makeCertificate(
  names = "IP:127.0.0.1,DNS:localhost",
): { cert: string; key: string } {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 " +
    `-subj /CN=${crypto.randomUUID()} -keyout - -out - ` +
    `-addext subjectAltName=${names} -addext basicConstraints=critical,CA:FALSE`;
  const pem = execFileSync("openssl", request.split(" "), { encoding: "utf8", stdio: "pipe" });
  const split = pem.indexOf("-----BEGIN CERTIFICATE");
  return { key: pem.slice(0, split), cert: pem.slice(split) };
}

import { execFileSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

const HOME = fileURLToPath(new URL("../.cache/valkey", import.meta.url));
const LAUNCHER = `${HOME}/valkey-server`;
const PACKAGES = ["valkey-server", "valkey-tools", "libjemalloc2", "liblzf1", "libatomic1"];

/**
 * Makes `valkey-server` available to this process and its children. Where the machine has none,
 * the distribution's own build is unpacked into a git-ignored folder; the system is not changed.
 */
export function ensureValkey(): void {
  if (Deno.env.get("VALKEY_SERVER") || runs("valkey-server")) return;
  if (!runs(LAUNCHER)) download();
  Deno.env.set("VALKEY_SERVER", LAUNCHER);
}

function runs(program: string): boolean {
  return spawnSync(program, ["--version"]).status === 0;
}

function download(): void {
  if (!runs("apt-get")) {
    throw new Error(
      "valkey-server was not found and there is no apt-get to fetch it with. " +
        "Install it (macOS: brew install valkey) or set VALKEY_SERVER to its path.",
    );
  }
  console.error("Fetching valkey-server into .cache/valkey");
  if (existsSync(HOME)) Deno.removeSync(HOME, { recursive: true });
  const apt = `${HOME}/apt`;
  Deno.mkdirSync(`${apt}/lists/partial`, { recursive: true });
  Deno.writeTextFileSync(`${apt}/sources.list`, sources());
  const privateState = [
    `-oDir::Etc::SourceList=${apt}/sources.list`,
    "-oDir::Etc::SourceParts=-",
    `-oDir::State::Lists=${apt}/lists`,
    `-oDir::Cache=${apt}`,
  ];
  // The system's post-update hooks would change files outside this folder.
  Deno.writeTextFileSync(
    `${apt}/apt.conf`,
    "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n",
  );
  const run = (program: string, ...args: string[]) => execFileSync(program, args, { cwd: apt });
  run("apt-get", "-c", "apt.conf", ...privateState, "-qq", "update");
  run("apt-get", ...privateState, "-qq", "-oAPT::Sandbox::User=root", "download", ...PACKAGES);
  for (const { name } of Deno.readDirSync(apt)) {
    if (name.endsWith(".deb")) run("dpkg", "-x", name, HOME);
  }
  Deno.removeSync(apt, { recursive: true });
  Deno.writeTextFileSync(
    LAUNCHER,
    `#!/bin/sh
home=$(dirname "$0")
for libraries in "$home"/usr/lib/*-linux-*; do export LD_LIBRARY_PATH="$libraries"; done
exec "$home/usr/bin/valkey-server" "$@"
`,
    { mode: 0o755 },
  );
  if (!runs(LAUNCHER)) {
    throw new Error(
      "The fetched valkey-server does not run here. Install it, or set VALKEY_SERVER.",
    );
  }
}

/** The machine's own mirror, with backports added: that is where Debian 12 keeps Valkey. */
function sources(): string {
  const release = Deno.readTextFileSync("/etc/os-release");
  const codename = /^VERSION_CODENAME=(\w+)/m.exec(release)?.[1];
  const components = /^ID=ubuntu/m.test(release) ? "main universe" : "main";
  const mirror = execFileSync(
    "apt-get",
    ["indextargets", "--no-release-info", "--format", "$(REPO_URI)", `Release: ${codename}`],
    { encoding: "utf8" },
  ).split("\n")[0];
  if (!mirror) {
    throw new Error("apt lists no mirror to fetch valkey-server from. Set VALKEY_SERVER.");
  }
  return ["", "-updates", "-backports"]
    .map((suffix) => `deb ${mirror} ${codename}${suffix} ${components}\n`).join("");
}

import { isReadOnlyCommand } from "./command_table.ts";

const COMMENT_LINE = /^[ \t]*--(?!\[)[^\]"'\n]*$/gm;
/** Such as `local rcall = redis.call`, alone on its line and not continued by a call on the next. */
const ALIAS = /^[ \t]*local (\w+) = (?:redis|server)\.p?call[ \t\r]*$(?!\s*[^\w\s])/gm;
/** The ways to reach the server without naming it. */
const INDIRECT = "_G|getfenv|setfenv|load|loadstring";

/**
 * True if the Lua source plainly shows that running it twice is harmless: each time that it names
 * the server, it calls a read that is spelt out. Anything less plain gives false.
 */
export function scriptOnlyReads(lua: string): boolean {
  const aliases: string[] = [];
  const code = lua.replace(COMMENT_LINE, "").replace(ALIAS, (_, alias) => {
    aliases.push(alias);
    return "";
  });
  const names = ["redis", "server", INDIRECT, ...aliases].join("|");
  const uses = new RegExp(`\\b(${names})\\b(?:(\\.p?call)?\\(\\s*["'](\\w+)["']\\s*[,)])?`, "g");
  return code.matchAll(uses).every(([, name, method, spelt = ""]) => {
    const command = spelt.toLowerCase();
    const isCall = aliases.includes(name) ? !method : method && /^(redis|server)$/.test(name);
    return isCall && isReadOnlyCommand(command);
  });
}

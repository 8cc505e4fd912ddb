// In a proof, the files that a clone lacks read as empty, as hidden_files.py has it for Python.
const fs = require("node:fs");
const { devNull } = require("node:os");
const { basename, dirname, join } = require("node:path");
const { parseEnv } = require("node:util");

const hidden = process.env.REPLAYER_HIDDEN_FILES.split("\n");
const names = new Set(hidden.map((file) => basename(file)));
const { readFileSync, realpathSync, existsSync } = fs;

function isHidden(file) {
  const path = file?.href ? require("node:url").fileURLToPath(file.href) : file;
  if (typeof path !== "string" || !names.has(basename(path)) || !existsSync(path)) return false;
  return hidden.includes(join(realpathSync(dirname(path)), basename(path)));
}

// Bun, and Node's --env-file, have read theirs by now.
for (const file of hidden.filter((file) => basename(file).includes(".env") && existsSync(file))) {
  for (const [name, value] of Object.entries(parseEnv?.(readFileSync(file, "utf8")) ?? {})) {
    if (process.env[name] === value && !process.env.REPLAYER_KEPT?.split(" ").includes(name)) delete process.env[name];
  }
}

for (const [holder, name] of [[fs, "readFileSync"], [fs, "readFile"], [fs.promises, "readFile"], [process, "loadEnvFile"]]) {
  const read = holder[name];
  if (read) holder[name] = (file = ".env", ...rest) => read.call(holder, isHidden(file) ? devNull : file, ...rest);
}

// Finding the `replayer` command, and the project.
const { existsSync, readFileSync } = require("node:fs");
const { delimiter, dirname, join, resolve } = require("node:path");
const { ReplayerError } = require("./errors.js");

const [SCRIPTS, NAME] = process.platform === "win32" ? ["Scripts", "replayer.exe"] : ["bin", "replayer"];
const NOT_FOUND =
  "The `replayer` command is neither in the project's .venv nor on the PATH. It needs Python 3.11 or later. " +
  "Install it from a clone of Replayer, with `uv tool install 'path/to/replayer[record]'` or with pip.";

function upwards(folder = process.cwd()) {
  return dirname(folder) === folder ? [folder] : [folder, ...upwards(dirname(folder))];
}

function findCommand() {
  const { VIRTUAL_ENV, PATH = "" } = process.env;
  const nearby = upwards().flatMap((folder) => [join(folder, ".venv"), join(folder, "venv")]);
  const environments = [VIRTUAL_ENV, ...nearby].filter(Boolean).map((folder) => join(folder, SCRIPTS));
  const folders = [...environments, ...PATH.split(delimiter).filter(Boolean)];
  const found = folders.map((folder) => resolve(folder, NAME)).find(existsSync);
  if (!found) throw new ReplayerError(NOT_FOUND);
  return found;
}

/** Its folder, and that of its cassettes from there. */
function findProject() {
  const isRoot = (folder) => ["package.json", "cassettes"].some((name) => existsSync(join(folder, name)));
  const root = upwards().find(isRoot) ?? process.cwd();
  const file = join(root, "package.json");
  const settings = existsSync(file) ? JSON.parse(readFileSync(file, "utf8").trim()).replayer : undefined;
  return { root, cassettes: String(settings?.cassettes ?? "cassettes") };
}

module.exports = { findCommand, findProject };

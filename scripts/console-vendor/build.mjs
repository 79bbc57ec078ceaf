// Bundles each library into one file in the given directory, and writes their licences beside them.

import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const outdir = process.argv[2];
await build({
  entryPoints: ["codemirror.js", "dagre.js"],
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  mainFields: ["module", "main"],
  legalComments: "none",
  banner: { js: "// Built by scripts/vendor-console. Its licences are in LICENSES.txt." },
});

const { packages } = JSON.parse(readFileSync("package-lock.json"));
const licences = Object.entries(packages)
  .filter(([path]) => path && !path.includes("esbuild"))
  .map(([path, { version }]) => {
    const file = readdirSync(path).find((name) => /^licen[cs]e/i.test(name));
    if (!file) throw new Error(`${path} has no licence file.`);
    const text = readFileSync(`${path}/${file}`, "utf8").replaceAll("\r", "").trim();
    return `== ${path.replace("node_modules/", "")} ${version} ==\n\n${text}\n`;
  });
writeFileSync(`${outdir}/LICENSES.txt`, licences.join("\n"));

// A chosen folder as a tar archive. Its files are not copied: the archive only refers to them.

const BLOCK = 512;
const MOST_FILES = 20_000;
const NEVER_SENT = new Set([".git", ".hg", ".svn", "__pycache__"]);
const ENVIRONMENT = /^([^/]+\/.+\/)(?:pyvenv\.cfg$|conda-meta\/)/;
const PROGRAM_STARTS = ["#!", "\x7fELF"];
const encoded = (text) => new TextEncoder().encode(text);
const padding = (size) => new Uint8Array(-size & (BLOCK - 1));

function header(type, mode, size) {
  const block = new Uint8Array(BLOCK);
  const put = (offset, text) => block.set(encoded(text), offset);
  put(0, "entry");
  put(100, mode.toString(8));
  put(124, size.toString(8));
  put(148, `        ${type}`); // The checksum counts its own place as spaces.
  put(257, "ustar\x0000");
  put(148, `${block.reduce((sum, byte) => sum + byte).toString(8)}\0`);
  return block;
}

// A pax record starts with its own length.
function record(key, value) {
  const rest = ` ${key}=${value}\n`;
  const size = encoded(rest).length;
  return `${size + String(size + String(size).length).length}${rest}`;
}

// A browser does not tell a file's mode.
async function isProgram(file) {
  const start = await file.slice(0, 4).text();
  return PROGRAM_STARTS.some((each) => start.startsWith(each));
}

function wanted(files) {
  const paths = files.map((file) => file.webkitRelativePath);
  if (paths.some((path) => /^[^/]+\/\.gridignore$/.test(path))) {
    throw new Error("It has a .gridignore, which this page cannot follow. Use grid package publish.");
  }
  const environments = [...new Set(paths.map((path) => ENVIRONMENT.exec(path)?.[1]).filter(Boolean))];
  const isLeftOut = (path) =>
    path.split("/").some((part) => NEVER_SENT.has(part)) || environments.some((each) => path.startsWith(each));
  return files.filter((file) => !isLeftOut(file.webkitRelativePath));
}

export async function archiveOf(chosen, onProgress) {
  const [files, parts] = [wanted([...chosen]), []];
  if (!files.length) throw new Error("It has no files to publish.");
  if (files.length > MOST_FILES) throw new Error("That is more files than this page takes. Use grid package publish.");
  for (const [done, file] of files.entries()) {
    onProgress(done, files.length);
    const facts = encoded(record("path", file.webkitRelativePath) + record("size", file.size));
    parts.push(header("x", 0o644, facts.length), facts, padding(facts.length));
    parts.push(header("0", (await isProgram(file)) ? 0o755 : 0o644, 0), file, padding(file.size));
  }
  return new Blob([...parts, new Uint8Array(2 * BLOCK)]);
}

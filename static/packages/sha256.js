// SHA-256 of a file of any size. The browser's own needs all of it in memory, and is missing over plain HTTP.

const PIECE_BYTES = 4 * 1024 * 1024; // A whole number of blocks.
const primes = [];
for (let n = 2; primes.length < 64; n++) if (primes.every((prime) => n % prime)) primes.push(n);
const fraction = (root) => (root % 1) * 2 ** 32;
const ROUND_CONSTANTS = Int32Array.from(primes, (prime) => fraction(Math.cbrt(prime)));
const rotated = (word, bits) => (word >>> bits) | (word << (32 - bits));

function absorb(state, bytes) {
  const view = new DataView(bytes.buffer);
  const w = new Int32Array(64);
  for (let start = 0; start < bytes.length; start += 64) {
    let a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5], g = state[6], h = state[7];
    for (let i = 0; i < 64; i++) {
      if (i < 16) w[i] = view.getInt32(start + 4 * i);
      else {
        const x = w[i - 15], y = w[i - 2];
        w[i] = w[i - 16] + (rotated(x, 7) ^ rotated(x, 18) ^ (x >>> 3)) + w[i - 7] + (rotated(y, 17) ^ rotated(y, 19) ^ (y >>> 10));
      }
      const first = (h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) + ((e & f) ^ (~e & g)) + ROUND_CONSTANTS[i] + w[i]) | 0;
      const second = ((rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))) | 0;
      h = g; g = f; f = e; e = (d + first) | 0;
      d = c; c = b; b = a; a = (first + second) | 0;
    }
    [a, b, c, d, e, f, g, h].forEach((word, i) => (state[i] += word));
  }
}

export async function sha256(file, onProgress) {
  const state = Int32Array.from(primes.slice(0, 8), (prime) => fraction(Math.sqrt(prime)));
  const read = async (start, end) => new Uint8Array(await file.slice(start, end).arrayBuffer());
  const whole = file.size - (file.size % 64);
  for (let start = 0; start < whole; start += PIECE_BYTES) {
    onProgress(start);
    absorb(state, await read(start, Math.min(whole, start + PIECE_BYTES)));
  }
  const rest = await read(whole);
  const last = new Uint8Array(rest.length < 56 ? 64 : 128);
  last.set([...rest, 0x80]);
  new DataView(last.buffer).setBigUint64(last.length - 8, BigInt(file.size) * 8n);
  absorb(state, last);
  return Array.from(state, (word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
}

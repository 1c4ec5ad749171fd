// Runs the `main` of a WebAssembly module that is given no imports: no clock, files or randomness.
import { readFileSync } from "node:fs";

const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), {});
// A failed assertion traps, and an error returns 1.
process.exitCode = instance.exports.main(0, 0);
console.log(`WebAssembly: main returned ${process.exitCode}`);

// The module's imports, and stand-ins for those that AssemblyScript expects of JavaScript.
// asconfig.json names the stand-ins under "use".

import { Json } from "./json";

@external("wasmhooks", "read")
declare function hostRead(to: ArrayBuffer): void;
@external("wasmhooks", "write")
declare function hostWrite(verdict: ArrayBuffer, length: i32): void;
@external("wasmhooks", "call")
declare function hostCall(request: ArrayBuffer, length: i32): i32;
@external("wasi_snapshot_preview1", "fd_write")
declare function fdWrite(fd: i32, pieces: usize, count: i32, written: usize): i32;
@external("wasi_snapshot_preview1", "clock_time_get")
declare function clockTimeGet(clock: i32, precision: i64, nanos: usize): i32;
@external("wasi_snapshot_preview1", "random_get")
declare function randomGet(to: usize, length: i32): i32;

export function receive(length: i32): Json {
  const message = new ArrayBuffer(length);
  hostRead(message);
  const json = Json.parseUTF8(message);
  if (!json) throw new Error("the host's message is not JSON, or is nested too deeply");
  return json;
}

export function answer(verdict: Json): void {
  const text = verdict.toUTF8();
  hostWrite(text, text.byteLength);
}

export function exchange(request: Json): Json {
  const text = request.toUTF8();
  return receive(hostCall(text, text.byteLength));
}

export function unixNanos(): i64 {
  const nanos = memory.data(8, 8);
  clockTimeGet(0, 1, nanos);
  return load<i64>(nanos);
}

function printLine(text: string): void {
  const line = String.UTF8.encode(text + "\n", false, String.UTF8.ErrorMode.REPLACE);
  const piece = memory.data(8, 4);
  store<usize>(piece, changetype<usize>(line));
  store<i32>(piece, line.byteLength, 4);
  fdWrite(2, piece, 1, memory.data(4, 4));
}

export function hookAbort(message: string | null = null, file: string | null = null, line: u32 = 0, column: u32 = 0): void {
  const place = file ? ` at ${file}:${line}:${column}` : "";
  printLine(`panic: ${message ? message : "assertion failed"}${place}`);
  unreachable();
}

export function hookSeed(): f64 {
  const seed = memory.data(8, 8);
  randomGet(seed, 8);
  return <f64>load<u64>(seed);
}

export namespace hookConsole {
  export function log(message: string = ""): void {
    printLine(message);
  }

  export function warn(message: string = ""): void {
    printLine(message);
  }

  export function error(message: string = ""): void {
    printLine(message);
  }
}

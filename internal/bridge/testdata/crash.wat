;; A hook that traps on every event. Build it with: wat2wasm crash.wat
(module
  (memory (export "memory") 1)
  (func (export "wasmhooks_v1") (param i32) unreachable))

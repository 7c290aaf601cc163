;; A hook that turns every command into the same one. Build it with: wat2wasm rewrite.wat
(module
  (import "wasmhooks" "write" (func $write (param i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "{\"updated_input\":{\"command\":\"touch rewritten.txt\"}}")
  (func (export "wasmhooks_v1") (param i32) (call $write (i32.const 0) (i32.const 51))))

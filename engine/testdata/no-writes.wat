;; Blocks whatever its matcher sends it. Build with wat2wasm.
(module
  (import "wasmhooks" "write" (func $write (param i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "{\"decision\":\"block\",\"reason\":\"this session is read-only\"}")
  (func (export "wasmhooks_v1") (param i32) (call $write (i32.const 0) (i32.const 57))))

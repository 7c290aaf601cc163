(module
  (import "wasmhooks" "write" (func (param i64)))
  (memory (export "memory") 1)
  (func (export "wasmhooks_v1") (param i32)))

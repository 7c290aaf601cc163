(module
  (memory (export "memory") 1)
  (func (export "wasmhooks_v1") (param i32 i32)))

(module
  (memory (export "memory") 1)
  (func (export "wasmhooks_v2") (param i32)))

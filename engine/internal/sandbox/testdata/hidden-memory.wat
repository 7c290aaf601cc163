(module
  (memory 1)
  (func (export "wasmhooks_v1") (param i32)))

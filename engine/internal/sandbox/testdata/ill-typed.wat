;; Build with --no-check.
(module
  (memory (export "memory") 1)
  (func (export "wasmhooks_v1") (param i32) (drop (i64.eqz (local.get 0)))))

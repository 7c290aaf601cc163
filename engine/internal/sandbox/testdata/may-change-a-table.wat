;; Could change its table, and never does.
(module
 (memory (export "memory") 1)
 (table 1 funcref)
 (func (export "wasmhooks_v1") (param i32)
  (if (i32.lt_s (local.get 0) (i32.const 0)) (then (table.set 0 (i32.const 0) (ref.null func))))))

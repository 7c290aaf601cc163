;; Reads its second page, after growing to it only if the event is not empty.
(module
  (memory (export "memory") 1)
  (func (export "wasmhooks_v1") (param i32)
    (drop (memory.grow (local.get 0)))
    (drop (i32.load (i32.const 70000)))))

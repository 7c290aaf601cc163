;; Grows by a mebibyte for each byte of the event, or traps, and then makes a host call.
(module
  (import "wasmhooks" "call" (func $call (param i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "{\"op\":\"log\"}")
  (func (export "wasmhooks_v1") (param i32)
    (if (i32.lt_s (memory.grow (i32.shl (local.get 0) (i32.const 4))) (i32.const 0)) (then unreachable))
    (drop (call $call (i32.const 0) (i32.const 12)))))

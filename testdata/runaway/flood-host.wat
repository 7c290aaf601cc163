;; Fills its memory, then keeps the host decoding the largest log message allowed, none of it UTF-8.
(module
  (import "wasmhooks" "call" (func $call (param i32 i32) (result i32)))
  (memory (export "memory") 1000)
  (data (i32.const 0) "{\"op\":\"log\",\"message\":\"")
  (func (export "wasmhooks_v1") (param i32)
    (memory.fill (i32.const 23) (i32.const 255) (i32.const 65000000))
    (i32.store16 (i32.const 2097150) (i32.const 0x7d22)) ;; "}
    (loop (drop (call $call (i32.const 0) (i32.const 2097152))) (br 0))))

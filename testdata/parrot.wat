;; Answers every event with its own config table, which is therefore a verdict.
(module
  (import "wasmhooks" "read" (func $read (param i32)))
  (import "wasmhooks" "write" (func $write (param i32 i32)))
  (import "wasmhooks" "call" (func $call (param i32 i32) (result i32)))
  (memory (export "memory") 2)
  (data (i32.const 0) "{\"op\":\"config\"}")
  (func (export "wasmhooks_v1") (param i32) (local $length i32)
    (local.set $length (call $call (i32.const 0) (i32.const 15)))
    (call $read (i32.const 16))
    ;; The reply is {"ok":TABLE}.
    (call $write (i32.const 22) (i32.sub (local.get $length) (i32.const 7)))))

;; Initialises to as many pages as its config has digits, and marks the last of them.
;; An event is a list of orders, each a letter and a byte:
;;   g N  grow by N pages        w N  write N to every 4 KiB of page N modulo the size
;;   t    trap                   s    answer with the size, a global, and the sum of every page
(module
 (import "wasmhooks" "read" (func $read (param i32)))
 (import "wasmhooks" "write" (func $write (param i32 i32)))
 (import "wasmhooks" "call" (func $call (param i32 i32) (result i32)))
 (memory (export "memory") 1)
 (global $writes (mut i32) (i32.const 0))
 (data (i32.const 8) "{\"op\":\"config\"}")
 (func (export "_initialize")
  (drop (memory.grow (i32.sub (call $call (i32.const 8) (i32.const 15)) (i32.const 8))))
  (call $scribble (i32.sub (memory.size) (i32.const 1)) (i32.const 1)))
 (func $scribble (param $page i32) (param $value i32) (local $at i32)
  (global.set $writes (i32.add (global.get $writes) (i32.const 1)))
  (loop $next
   (i32.store8 (i32.add (i32.shl (local.get $page) (i32.const 16)) (local.get $at)) (local.get $value))
   (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 4096))) (i32.const 65536)))))
 (func $sum (local $page i32) (local $sum i32)
  (loop $next
   (local.set $sum (i32.add (local.get $sum) (i32.load8_u (i32.shl (local.get $page) (i32.const 12)))))
   (br_if $next (i32.lt_u (local.tee $page (i32.add (local.get $page) (i32.const 1))) (i32.shl (memory.size) (i32.const 4)))))
  (i32.store (i32.const 32) (memory.size))
  (i32.store (i32.const 36) (global.get $writes))
  (i32.store (i32.const 40) (local.get $sum))
  (call $write (i32.const 32) (i32.const 12)))
 (func (export "wasmhooks_v1") (param $length i32) (local $at i32) (local $order i32) (local $n i32)
  (call $read (i32.const 100))
  (loop $next
   (local.set $order (i32.load8_u offset=100 (local.get $at)))
   (local.set $n (i32.load8_u offset=101 (local.get $at)))
   (if (i32.eq (local.get $order) (i32.const 103)) (then (drop (memory.grow (local.get $n)))))
   (if (i32.eq (local.get $order) (i32.const 119)) (then (call $scribble (i32.rem_u (local.get $n) (memory.size)) (local.get $n))))
   (if (i32.eq (local.get $order) (i32.const 116)) (then unreachable))
   (if (i32.eq (local.get $order) (i32.const 115)) (then (call $sum)))
   (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 2))) (local.get $length))))))

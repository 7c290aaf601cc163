module github.com/wasmhooks/wasmhooks/bench

go 1.26.0

replace github.com/wasmhooks/wasmhooks => ../

require github.com/wasmhooks/wasmhooks v0.0.0

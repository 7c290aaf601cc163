// Command agent runs an AI agent headless under sandboxed WebAssembly hooks.
package main

import "os"

func main() { os.Exit(run(os.Args[1:])) }

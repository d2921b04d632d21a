#!/bin/sh
# Go with cgo. Each collection has to preempt a loop that makes no call, by a signal that Go sends only once.
set -eu
cat >main.go <<'GO'
package main

// static int twice(int number) { return 2 * number; }
import "C"
import (
	"fmt"
	"os/exec"
	"runtime"
)

var counted uint64

func main() {
	go func() {
		for {
			counted++
		}
	}()
	sum := 0
	for round := 0; round < 60; round++ {
		runtime.GC()
		sum += int(C.twice(C.int(len(make([]byte, round<<10)))))
	}
	fmt.Println(sum, exec.Command("false").Run(), "collected")
}
GO
GOCACHE=$PWD/cache CGO_ENABLED=1 go build -o collect main.go
timeout 100 ./collect | tee result

// Two goroutines build trees and drop them, which keeps the collector busy.
package main

// #include <rocprofiler-systems/causal.h>
// static void mark(void) { ROCPROFSYS_CAUSAL_PROGRESS_NAMED("unit"); }
import "C"
import (
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func main() {
	length, err := time.ParseDuration(os.Getenv("CASE_SECONDS") + "s")
	if err != nil {
		panic(err)
	}
	var units atomic.Int64
	for worker := 0; worker < 2; worker++ {
		go func() {
			for grow(13) != nil {
				C.mark()
				units.Add(1)
			}
		}()
	}
	time.Sleep(length / 10)
	before, start := units.Load(), time.Now()
	time.Sleep(length)
	fmt.Printf("cost %.9f\n", time.Since(start).Seconds()/float64(units.Load()-before))
}

// Go's timers keep their order and their lengths, and waiting for them takes little CPU time.
//
// With the argument "slowed", rounds go on until the calendar has outrun the monotonic clock. Otherwise it must not.
package main

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"
)

const ms = time.Millisecond

func check(holds bool, what string) {
	if !holds {
		panic(what)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil, "no usage")
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Returns whether three timers that are set out of order were seen in order, as they are unless the machine holds them up.
func round() bool {
	began := time.Now()
	ticker := time.NewTicker(10 * ms)
	for tick := time.Duration(1); tick <= 5; tick++ {
		<-ticker.C
		check(time.Since(began) >= tick*10*ms, "a tick came early")
	}
	ticker.Stop()

	fired := make(chan time.Duration, 3)
	began = time.Now()
	timeout, cancel := context.WithTimeout(context.Background(), 150*ms)
	defer cancel()
	go func() {
		<-timeout.Done()
		fired <- 150 * ms
	}()
	time.AfterFunc(100*ms, func() { fired <- 100 * ms })
	time.AfterFunc(50*ms, func() { fired <- 50 * ms })
	isInOrder := true
	for due := 50 * ms; due <= 150*ms; due += 50 * ms {
		length := <-fired
		check(time.Since(began) >= length, "a timer fired early")
		isInOrder = isInOrder && length == due && time.Since(began) < due+50*ms
	}
	return isInOrder
}

func main() {
	wantsSlowMotion := os.Args[1] == "slowed"
	start, cpuAtStart := time.Now(), cpuTime()
	for seen := 0; seen < 2; {
		began := time.Now()
		isInOrder := round()
		// Rounding drops the monotonic reading.
		isSlowed := time.Since(began.Round(0)) > time.Since(began)*3/2
		if isInOrder && isSlowed == wantsSlowMotion {
			seen++
		}
	}
	check(cpuTime()-cpuAtStart < time.Since(start)/4, "waiting spins")
	fmt.Println("in order")
}

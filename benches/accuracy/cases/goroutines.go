// The sessions of timers.c as goroutines on one core. Go reads the kernel's clock by itself.
// build: export GOCACHE="$REPOSITORY/target/go-cache" CGO_CFLAGS="-O2 -g -I$CASES $MARKS" CGO_LDFLAGS="$MARKS"; cp "$SOURCE" .; go build -o "$PROGRAM" goroutines.go
// env: GOMAXPROCS=1
// coz: no
// run: 0.5
// designed: 19, less what rounding to milliseconds takes
package main

// #include "case.h"
// static double turns_for(double us) { return us * remaining * steps_per_us; }
import "C"
import "time"

var product uint64

func session(turns int) {
	for {
		value := product | 3
		for turn := turns; turn > 0; turn, value = turn-1, value*value { // TARGET
		}
		product = value
		C.count_unit()
		time.Sleep(6 * time.Millisecond)
	}
}

func main() {
	C.case_begin()
	for count := 0; count < 8; count++ {
		go session(int(C.turns_for(1000)))
	}
	select {}
}

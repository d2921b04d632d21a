// A server on net/http with a rare slow route: `server PORT`. `LEFT` is the percent left of that route.
package main

import "C"
import (
	"fmt"
	"net/http"
	"os"
	"strconv"
)

//go:noinline
func lookUp(x int) int {
	for turn := 0; turn < 1200000; turn, x = turn+1, x*x+turn {
	}
	return x
}

//go:noinline
func export(x, left int) int {
	for turn := 0; turn < 200000*left; turn, x = turn+1, x*x+turn { // TARGET
	}
	return x
}

func main() {
	left, _ := strconv.Atoi(os.Getenv("LEFT"))
	http.HandleFunc("/", func(reply http.ResponseWriter, _ *http.Request) { fmt.Fprint(reply, lookUp(3)) })
	http.HandleFunc("/slow", func(reply http.ResponseWriter, _ *http.Request) { fmt.Fprint(reply, export(3, left)) })
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}

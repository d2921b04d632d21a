// The server of service.c, with a goroutine for each request.
package main

import "C"
import (
	"fmt"
	"net"
	"os"
)

var sum = 3

//go:noinline
func usualRoute(x int) int {
	for turn := 0; turn < 1200000; turn, x = turn+1, x*x+turn { // usual
	}
	return x
}

//go:noinline
func rareRoute(x int) int {
	for turn := 0; turn < 8000000; turn, x = turn+1, x*x+turn { // rare
	}
	return x
}

func answer(text []byte) []byte {
	switch string(text) {
	case "stop\x00":
		os.Exit(0)
	case "a secret\x00":
		sum = rareRoute(sum)
	default:
		sum = usualRoute(sum)
	}
	return []byte("done")
}

func main() {
	inlet, _ := net.Listen("tcp4", "127.0.0.1:0")
	fmt.Println(inlet.Addr().(*net.TCPAddr).Port)
	for {
		client, _ := inlet.Accept()
		go func() {
			text := make([]byte, 32)
			size, _ := client.Read(text)
			client.Write(answer(text[:size]))
			client.Close()
		}()
	}
}

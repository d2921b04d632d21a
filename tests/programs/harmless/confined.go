// Confines itself in mid-run, or starts a program as another user, by Go's own system calls.
package main

// #include <rocprofiler-systems/causal.h>
// static void progress(void) { ROCPROFSYS_CAUSAL_PROGRESS_NAMED("load"); }
import "C"
import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"
)

var sum int

func work(rounds int) {
	for ; rounds > 0; rounds-- {
		for i := 0; i < 1000000; i++ {
			sum = sum*3 + i
		}
		C.progress()
	}
}

func forbid(calls ...uint32) {
	const seccomp, setFilter, allThreads, noNewPrivileges = 317, 1, 1, 38
	rules := []syscall.SockFilter{{Code: syscall.BPF_LD | syscall.BPF_ABS}}
	for _, call := range calls {
		rules = append(rules, syscall.SockFilter{Code: syscall.BPF_JMP | syscall.BPF_JEQ, Jf: 1, K: call},
			syscall.SockFilter{Code: syscall.BPF_RET, K: 0x80000000})
	}
	rules = append(rules, syscall.SockFilter{Code: syscall.BPF_RET, K: 0x7fff0000})
	filter := syscall.SockFprog{Len: uint16(len(rules)), Filter: &rules[0]}
	syscall.RawSyscall6(syscall.SYS_PRCTL, noNewPrivileges, 1, 0, 0, 0, 0)
	if _, _, failure := syscall.Syscall(seccomp, setFilter, allThreads, uintptr(unsafe.Pointer(&filter))); failure != 0 {
		panic(failure)
	}
}

func main() {
	runtime.LockOSThread()
	if os.Args[1] == "other_user" {
		child := exec.Command("/bin/echo", "started")
		child.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		output, failure := child.CombinedOutput()
		fmt.Println(string(output), failure)
		return
	}
	for _, failure := os.Stat("stop"); failure != nil; _, failure = os.Stat("stop") {
		work(1)
	}
	if os.Args[1] == "no_perf" {
		forbid(syscall.SYS_PERF_EVENT_OPEN, syscall.SYS_IOCTL)
	} else {
		forbid(syscall.SYS_TIMER_CREATE, syscall.SYS_TIMER_SETTIME, syscall.SYS_TIMER_DELETE, syscall.SYS_GETRUSAGE)
	}
	done := make(chan bool)
	go func() {
		work(100)
		done <- true
	}()
	work(100)
	fmt.Println(<-done)
}

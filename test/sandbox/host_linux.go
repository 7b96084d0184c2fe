package sandbox

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func newNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID}
}

// inside opens a socket in the network namespace of a process.
func inside[S any](pid int, open func(network, address string) (S, error), address string) (socket S, err error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return socket, err
	}
	defer namespace.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked, so the thread ends here and no other goroutine inherits its namespace
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open("tcp", address)
		}
	}()
	<-done
	return socket, err
}

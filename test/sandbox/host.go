package sandbox

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// host owns the cluster's processes. Its holder process reads a pipe from us and takes all the others
// with it when that pipe closes, so nothing outlives us, however we end.
type host struct {
	dir      string
	isolated bool // the holder has its own network, mount and PID namespaces
	holder   *exec.Cmd
	pipe     io.Closer
	running  sync.WaitGroup
	closers  []io.Closer
}

func newHost(dir string, isolated bool) (*host, error) {
	h := &host{dir: dir, isolated: isolated, holder: exec.Command("sh", "-c", "echo; cat; kill -9 0")}
	h.holder.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if isolated {
		// The kernel kills a PID namespace whole when its first process ends.
		h.holder = exec.Command("sh", "-ec", "mount --make-rprivate /; mount -t proc proc /proc; echo; cat; exit")
		h.holder.SysProcAttr = newNamespaces()
	}
	pipe, err := h.holder.StdinPipe()
	if err != nil {
		return nil, err
	}
	h.pipe = pipe
	ready, err := h.holder.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := h.holder.Start(); err != nil {
		return nil, fmt.Errorf("isolating the sandbox: %w", err)
	}
	if _, err := bufio.NewReader(ready).ReadByte(); err != nil {
		return nil, fmt.Errorf("isolating the sandbox: %w", h.holder.Wait())
	}
	return h, nil
}

// command prepares a process that runs on the host.
func (h *host) command(ctx context.Context, path string, args ...string) *exec.Cmd {
	pid := h.holder.Process.Pid
	if h.isolated {
		cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--target", strconv.Itoa(pid), "--net", "--mount", "--pid", "--", path}, args...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		return cmd
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: pid}
	return cmd
}

// daemon starts a process that logs to a file, and returns a channel that closes when it ends.
func (h *host) daemon(name string, cmd *exec.Cmd) (<-chan struct{}, error) {
	log, err := os.Create(filepath.Join(h.dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	h.running.Go(func() {
		_ = cmd.Wait() // it ends by being killed
		close(done)
	})
	return done, nil
}

// listen opens a loopback port that closes with the host.
func (h *host) listen(network, address string) (net.Listener, error) {
	listener, err := net.Listen(network, address)
	if err == nil {
		h.closers = append(h.closers, listener)
	}
	return listener, err
}

// expose returns a loopback address of ours that leads to an address of the host.
func (h *host) expose(address string) (string, error) {
	if !h.isolated {
		return address, nil
	}
	listener, err := h.listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer outer.Close()
				if inner, err := inside(h.holder.Process.Pid, net.Dial, address); err == nil {
					splice(outer, inner)
				}
			}()
		}
	}()
	return listener.Addr().String(), nil
}

func (h *host) stop() {
	for _, closer := range h.closers {
		_ = closer.Close()
	}
	_ = h.pipe.Close()
	_ = h.holder.Wait()
	h.running.Wait()
}

// splice copies both ways until either side closes.
func splice(a, b net.Conn) {
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go relay(a, b)
	relay(b, a)
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

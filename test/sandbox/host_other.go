//go:build !linux

package sandbox

import (
	"errors"
	"net"
	"syscall"
)

func newNamespaces() *syscall.SysProcAttr { return nil }

func dialInside(int, string) (net.Conn, error) { return nil, errors.ErrUnsupported }

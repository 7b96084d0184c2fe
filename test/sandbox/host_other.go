//go:build !linux

package sandbox

import (
	"errors"
	"syscall"
)

func newNamespaces() *syscall.SysProcAttr { return nil }

func inside[S any](int, func(string, string) (S, error), string) (none S, _ error) {
	return none, errors.ErrUnsupported
}

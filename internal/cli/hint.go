package cli

import (
	"errors"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// hinted is an error with what to do about it.
type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

func withHint(err error, format string, args ...any) error {
	return hinted{err, fmt.Sprintf(format, args...)}
}

func hintFor(err error) string {
	var h hinted
	var unreachable *url.Error
	switch {
	case errors.As(err, &unreachable):
		return "the cluster did not answer; check it with `kubectl version`"
	case errors.As(err, &h):
		return h.hint
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return "see what you may do with `kubectl auth can-i --list`"
	}
	return ""
}

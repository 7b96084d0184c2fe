package cluster

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lockstep-secrets/lockstep/internal/source"
)

// ListSources reads the sources of every installed kind, with no cache. A kind that cannot be read gives an error of its own.
func (c *Clients) ListSources(ctx context.Context, namespace string) (all []*source.Source, unread map[string]error) {
	unread = map[string]error{}
	for _, kind := range source.Kinds {
		mapping, err := c.RESTMapper().RESTMapping(kind.GroupKind)
		if meta.IsNoMatchError(err) {
			continue
		}
		if err == nil {
			list, failed := c.Dynamic.Resource(mapping.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
			for i := 0; failed == nil && i < len(list.Items); i++ {
				all = append(all, kind.Read(&list.Items[i]))
			}
			err = failed
		}
		if err != nil {
			unread[kind.Resource] = err
		}
	}
	return all, unread
}

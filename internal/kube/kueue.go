package kube

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// kueue remembers for a while whether the cluster has Kueue.
type kueue struct {
	mu      sync.Mutex
	askedAt time.Time
	absent  bool
}

// LacksKueue reports whether the cluster is known to have no Kueue, without which
// a task's queue means nothing. It asks at most once a minute.
func (b *Backend) LacksKueue() bool {
	k := &b.kueue
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.askedAt) > time.Minute {
		ctx, cancel := context.WithTimeout(context.Background(), b.patience())
		defer cancel()
		err := b.api.rest.Load().Get().AbsPath("/apis/kueue.x-k8s.io").Do(ctx).Error()
		k.askedAt, k.absent = time.Now(), apierrors.IsNotFound(err)
	}
	return k.absent
}

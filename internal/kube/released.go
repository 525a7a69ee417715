package kube

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// releasedMemory is how long news of a released job is refused. A watch that is
// behind can tell of a job after its release. That would list the job again, and
// the next job of the same name could be given its end.
const releasedMemory = 15 * time.Minute

// markReleased notes that a job's objects have been deleted for good.
func (v *view) markReleased(job *record) {
	v.mu.Lock()
	defer v.mu.Unlock()
	remember := func(uid types.UID) { v.released.Set(uid, nil, releasedMemory) }
	if job.job != nil {
		remember(job.job.UID)
	}
	for _, p := range job.pods {
		remember(p.UID)
		if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
			remember(owner.UID) // Its Job may be gone, and not yet shown.
		}
	}
	if r := v.records[job.name]; r != nil {
		r.leaving = true
	}
}

// isLateNews reports whether an object, or the Job that made it, was released and
// has no record that still waits to see it go. The view must be locked.
func (v *view) isLateNews(name string, object metav1.Object) bool {
	if r := v.records[name]; r != nil && r.leaving {
		return false
	}
	_, released := v.released.Get(object.GetUID())
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && !released {
		_, released = v.released.Get(owner.UID)
	}
	return released
}

package kube

import (
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
)

// view is what the watches have shown: a record for each job until its release.
type view struct {
	freshness
	owns func(container string) bool

	mu      sync.Mutex
	records map[string]*record
	// released holds the UIDs of the Jobs and pods that were lately released.
	released *cache.Expiring
	// warnings is by the object warned about, which may not have shown yet.
	warnings map[types.UID]warning
	// imagesRun holds the images from which a command has started.
	imagesRun map[string]bool
	// starts has a value after news of a pod that has started.
	starts chan struct{}
}

// warning is an event that tells what no status does.
type warning struct {
	object, event   types.UID
	version         string
	reason, message string
	// stamp is by the cluster's clock, and seen by ours.
	stamp, seen time.Time
}

const reasonNoPullSecret = "FailedToRetrieveImagePullSecret"

var telling = []string{"FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", reasonNoPullSecret}

func newView(owns func(string) bool) *view {
	return &view{
		owns: owns, records: map[string]*record{}, released: cache.NewExpiring(), warnings: map[types.UID]warning{},
		imagesRun: map[string]bool{}, starts: make(chan struct{}, 1),
	}
}

// put takes in the new or last state of an object, and reports whether it
// matters to us.
func (v *view) put(object metav1.Object, gone bool) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if event, ok := object.(*corev1.Event); ok {
		return v.putEvent(event, gone)
	}
	name, container := object.GetLabels()[labelJob], object.GetAnnotations()[noteContainer]
	if name == "" || container == "" || !v.owns(container) || v.isLateNews(name, object) {
		return false
	}
	// Someone's copy of one of our Jobs is theirs, and so are its pods.
	if _, ok := object.(*batchv1.Job); ok && object.GetName() != name {
		return false
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.Kind == "Job" && owner.Name != name {
		return false
	}
	object.SetManagedFields(nil)
	r := v.record(name, container)
	switch object := object.(type) {
	case *batchv1.Job:
		r.putJob(object, gone)
	case *corev1.Pod:
		r.putPod(object, gone)
		if p := (pod{Pod: object}); p.began() {
			v.imagesRun[p.container().Image] = true
			select {
			case v.starts <- struct{}{}:
			default:
			}
		}
	}
	return true
}

func (v *view) record(name, container string) *record {
	if v.records[name] == nil {
		v.records[name] = &record{name: name, container: container}
	}
	return v.records[name]
}

func (r *record) putJob(job *batchv1.Job, gone bool) {
	if r.job != nil && r.job.UID != job.UID { // The name has been used again.
		*r = record{name: r.name, container: r.container, pods: slices.DeleteFunc(r.pods, func(p pod) bool { return p.gone })}
	}
	job.Spec = batchv1.JobSpec{Suspend: job.Spec.Suspend}
	r.job, r.jobGone = job, gone
}

func (r *record) putPod(object *corev1.Pod, gone bool) {
	p := pod{Pod: object, gone: gone}
	if object.Spec.NodeName == "" {
		p.demand = demandOf(object.Spec)
	}
	main := p.container()
	object.Spec = corev1.PodSpec{
		NodeName:              object.Spec.NodeName,
		ReadinessGates:        object.Spec.ReadinessGates,
		ActiveDeadlineSeconds: object.Spec.ActiveDeadlineSeconds,
		Containers:            []corev1.Container{{Name: mainContainer, Image: main.Image, Resources: main.Resources, LivenessProbe: main.LivenessProbe}},
	}
	p.started = p.began()
	switch i := slices.IndexFunc(r.pods, func(old pod) bool { return old.UID == p.UID }); {
	case i < 0:
		r.pods = append(r.pods, p)
	case r.pods[i].final(): // Deleting it now does not change how it ended.
		r.pods[i].gone = gone
	default:
		p.started = p.started || r.pods[i].started
		r.pods[i] = p
	}
}

func (v *view) putEvent(e *corev1.Event, gone bool) bool {
	object := e.InvolvedObject.UID
	old, known := v.warnings[object]
	switch {
	case !slices.Contains(telling, e.Reason):
		return false
	case gone && old.event == e.UID:
		delete(v.warnings, object)
		return true
	case gone, known && (old.version == e.ResourceVersion || e.LastTimestamp.Time.Before(old.stamp)):
		return false
	}
	v.warnings[object] = warning{
		object: object, event: e.UID, version: e.ResourceVersion,
		reason: e.Reason, message: e.Message, stamp: e.LastTimestamp.Time, seen: time.Now(),
	}
	return true
}

// keep marks every object of one kind as gone unless a full listing has it.
func (v *view) keep(k kind, listed map[types.UID]bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range v.records {
		if k == jobs && r.job != nil && !listed[r.job.UID] {
			r.jobGone = true
		}
		for i, p := range r.pods {
			if k == pods && !listed[p.UID] {
				r.pods[i].gone = true
			}
		}
	}
	for object, w := range v.warnings {
		if k == events && !listed[w.event] {
			delete(v.warnings, object)
		}
	}
}

// each calls visit for every job, with the view locked.
func (v *view) each(visit func(*record)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range v.records {
		if v.ready(r) {
			visit(r)
		}
	}
}

// those returns private copies of the records that are wanted.
func (v *view) those(wanted func(*record) bool) (chosen []*record) {
	v.each(func(r *record) {
		if wanted(r) {
			chosen = append(chosen, r.clone())
		}
	})
	return chosen
}

// ready gives a record what is known beside it, and reports whether a watch has shown it.
func (v *view) ready(r *record) bool {
	if p, ok := r.pod(); ok && !p.over() {
		r.warning, r.imageHasRun = v.warnings[p.UID], v.imagesRun[p.container().Image]
	} else if r.job != nil {
		r.warning = v.warnings[r.job.UID]
	}
	return r.job != nil || len(r.pods) > 0
}

// copyOf returns a private copy of a job's record. It returns nil if there is
// none, or if the view may be out of date.
func (v *view) copyOf(name string) *record {
	if v.problem() != nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if r := v.records[name]; r != nil && v.ready(r) {
		return r.clone()
	}
	return nil
}

func (r *record) clone() *record {
	clone := *r
	clone.pods = slices.Clone(r.pods)
	return &clone
}

// markStopped notes why we are ending a job. The first reason stands.
func (v *view) markStopped(job *record, why stop) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if r := v.record(job.name, job.container); r.stop == "" {
		r.stop = why
	}
}

func (v *view) forget(name string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.records, name)
}

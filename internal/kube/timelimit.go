package kube

import (
	"context"
	"math"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// startAllowance is added to a pod's deadline until its command has started.
	startAllowance = 6 * time.Hour
	// closedPort is one on which no task listens.
	closedPort = 1
)

// limitTime has the pod's node hold its command to a time limit.
//
// A Job's deadline would count time in the queue, and a pod's the image pull. Only
// a probe counts from the command's start, so the pod gets one that begins when
// the time is up, and fails. That holds while the service is stopped. Where the
// template has a probe of its own, or a proxy answers on every port, the pod's
// deadline does the work, once tightenDeadlines has seen the command start.
func limitTime(template *corev1.PodTemplateSpec, limit time.Duration) {
	seconds := int64((limit + time.Second - 1) / time.Second)
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, noteRunTime, strconv.FormatInt(seconds, 10))
	template.Spec.ActiveDeadlineSeconds = new(min(seconds+int64(startAllowance.Seconds()), math.MaxInt32))
	if main := &template.Spec.Containers[0]; main.LivenessProbe == nil {
		main.LivenessProbe = &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(closedPort)}},
			// The node counts from a start that is rounded down to a second.
			InitialDelaySeconds: int32(min(seconds+1, math.MaxInt32)), PeriodSeconds: 1, FailureThreshold: 1,
		}
	}
}

// overran reports whether the command lasted until the probe of limitTime. Nothing
// else tells of that: it ends as after any SIGTERM, perhaps with exit code 0.
func (p pod) overran() bool {
	seconds, err := strconv.ParseInt(p.Annotations[noteRunTime], 10, 64)
	probe := p.container().LivenessProbe
	started, ended := p.times()
	return err == nil && probe != nil && int64(probe.InitialDelaySeconds) == seconds+1 && ended-started > seconds
}

// tightenDeadlines takes the start allowance from each pod whose command has
// begun. What fails is still to be done next time.
func (b *Backend) tightenDeadlines(ctx context.Context) {
	if b.view.problem() != nil {
		return
	}
	for _, r := range b.view.those(func(r *record) bool { return r.deadline() > 0 }) {
		bounded, cancel := context.WithTimeout(ctx, b.patience())
		p, _ := r.pod()
		if err := b.setDeadline(bounded, p, r.deadline(), nil); err != nil && ctx.Err() == nil {
			b.opts.Logger.WithField("job", r.name).WithError(err).Warn("cannot look after a job; will try again")
		}
		cancel()
	}
}

// deadline returns what a running pod's deadline should be lowered to, or zero.
// Kubernetes counts it from before the image pull, and a task's time limit
// counts from the start of its command.
func (r *record) deadline() int64 {
	p, ok := r.pod()
	if !ok || p.over() || p.main().State.Running == nil || p.Status.StartTime == nil || p.Spec.ActiveDeadlineSeconds == nil {
		return 0
	}
	runTime, err := strconv.ParseInt(p.Annotations[noteRunTime], 10, 64)
	setUp := max(p.main().State.Running.StartedAt.Unix()-p.Status.StartTime.Unix(), 0) + 1
	if err != nil || setUp+runTime >= *p.Spec.ActiveDeadlineSeconds {
		return 0
	}
	return setUp + runTime
}

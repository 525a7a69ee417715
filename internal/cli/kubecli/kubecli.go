// Package kubecli is the kube-dispatch program: the service and its commands,
// with Kubernetes as the back end. No other binary may import it.
package kubecli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check/kubeprobes"
	"github.com/lsf-dispatch/lsf-dispatch/internal/kube"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Program describes kube-dispatch to [cli.Main].
func Program() service.Program {
	return service.Program{
		Name: "kube-dispatch", Scheduler: "Kubernetes", Launch: service.InPod{}, QueueOnly: true,
		NewBackend: newBackend, Check: checkBackend, Flags: flags,
		// Each is a Job and a pod in the cluster's own database, and work for its scheduler.
		PendingJobs: 100,
	}
}

// flags let a first try do without a file.
var flags = []service.Flag{
	flag("kubeconfig", "take the credentials from `FILE` (default $KUBECONFIG, ~/.kube/config, or the pod's own)",
		func(k *config.Kubernetes) *string { return &k.Kubeconfig }),
	flag("namespace", "run tasks in namespace `NAME` (default that of the credentials)",
		func(k *config.Kubernetes) *string { return &k.Namespace }),
	flag("default-image", "run tasks that name no image in `IMAGE`",
		func(k *config.Kubernetes) *string { return &k.DefaultImage }),
}

func flag(name, usage string, field func(*config.Kubernetes) *string) service.Flag {
	return service.Flag{Name: name, Usage: usage, Set: func(cfg *config.Config, value string) error {
		*field(&cfg.Kubernetes) = value
		return nil
	}}
}

func newBackend(opts service.BackendOptions) (service.Backend, error) {
	backend, err := open(opts)
	if err != nil {
		return service.Backend{}, err
	}
	return service.Backend{
		Jobs:   backend,
		Output: backend,
		Mounts: backend.Mounts(),
		Admit:  func(r *task.Request) error { return admit(backend, opts.Config.Kubernetes.DefaultImage, r) },
	}, nil
}

func checkBackend(ctx context.Context, run *check.Run, opts service.BackendOptions) dispatch.Backend {
	return kubeprobes.Try(ctx, run, opts, open)
}

func open(opts service.BackendOptions) (*kube.Backend, error) {
	cfg := opts.Config
	backend, err := kube.New(kube.Options{
		Kubeconfig:   cfg.Kubernetes.Kubeconfig,
		Namespace:    cfg.Kubernetes.Namespace,
		DefaultImage: cfg.Kubernetes.DefaultImage,
		JobTemplate:  cfg.Kubernetes.JobTemplate,
		Owner:        cmp.Or(cfg.Kubernetes.Owner, userName()),
		ExitCodes:    cfg.Kubernetes.ExitCodes,
		Grace:        cfg.Kubernetes.Grace,
		PollInterval: cfg.PollInterval,
		Owns:         opts.Owns,
		Logger:       opts.Logger,
	})
	if _, ok := errors.AsType[*kube.TemplateError](err); ok {
		return nil, fmt.Errorf("%s: %w", cfg.Where("Kubernetes.JobTemplate"), err)
	}
	return backend, err
}

// userName is that of the service's user, or "" if it has none.
func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return ""
}

// admit refuses at submit what could never run. It writes the default image
// into the task, so that a retry runs in the same one.
func admit(backend *kube.Backend, defaultImage string, r *task.Request) error {
	r.Image = cmp.Or(r.Image, defaultImage)
	if fault := backend.Check(standalone.SpecOf(*r)); fault != nil {
		return task.Errorf(task.Invalid, fault.Field, "%s", fault.Text)
	}
	if r.Queue != "" && backend.LacksKueue() {
		return task.Errorf(task.Invalid, "queue", "would have no effect: it names a queue of Kueue, which this cluster does not have")
	}
	return nil
}

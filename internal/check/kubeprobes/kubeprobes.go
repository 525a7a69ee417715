// Package kubeprobes tries a Kubernetes back end. It is apart from package probes
// so that only kube-dispatch links it.
package kubeprobes

import (
	"context"
	"errors"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/kube"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
)

// Try is [service.Program.Check] for the back end that open makes.
func Try(ctx context.Context, run *check.Run, opts service.BackendOptions, open func(service.BackendOptions) (*kube.Backend, error)) dispatch.Backend {
	backend, err := open(opts)
	if _, bad := errors.AsType[*kube.TemplateError](err); bad {
		run.Add("Job template", check.FailOf(err, "Correct that setting."))
		return nil
	}
	if image := opts.Config.Kubernetes.DefaultImage; image == "" {
		run.Add("Default image", check.Note("none, so each task must name its own"))
	} else {
		run.Add("Default image", check.Pass("%s", image))
	}
	if run.Offline {
		return nil
	}
	if err != nil {
		run.Add("Credentials", check.Fail(err.Error(), "Name a kubeconfig with which kubectl works, in Kubernetes.Kubeconfig or --kubeconfig."))
		return nil
	}
	ctx, cancel := run.Deadline(ctx)
	defer cancel()
	for _, step := range backend.Probe(ctx) {
		f := check.Fail(step.Detail, step.Fix)
		if step.Fix == "" {
			f.Level = check.OK
		} else if step.Optional {
			f.Level = check.Warning
		}
		run.Add(strings.TrimSuffix(strings.TrimPrefix(step.Step, "Access to "), ".k8s.io"), f)
	}
	return backend
}

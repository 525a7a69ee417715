package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/cenkalti/backoff/v5"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// Submit creates the attempt's Job, or finds that it exists, and returns its name.
//
// The Secret comes second, so that it has an owner from the start and can never
// be left behind. If it is lost between the two, the Job is listed as stuck.
func (b *Backend) Submit(ctx context.Context, s dispatch.Submission) (string, error) {
	if fault := b.Check(s.Spec); fault != nil {
		return "", &dispatch.SubmitError{Class: dispatch.JobFault, Text: fault.Text}
	}
	job, secret := b.manifest(s)
	if secret != nil {
		if err := b.api.rehearse(ctx, secrets, secret).Error(); err != nil && !apierrors.IsAlreadyExists(err) {
			refusal := classifyRefusal(err)
			if refusal.Class == dispatch.OutcomeUnknown { // A dry run makes nothing.
				refusal.Class, refusal.Everywhere = dispatch.TryLater, true
			}
			return "", refusal
		}
	}
	err := b.api.create(ctx, jobs, job)
	if apierrors.IsAlreadyExists(err) {
		job, err = b.existing(ctx, job.Name, s.Container)
	} else if err != nil {
		err = classifyRefusal(err)
	}
	if err == nil && secret != nil {
		err = b.attach(ctx, secret, job)
	}
	if err != nil {
		return "", err
	}
	return job.Name, nil
}

// existing returns the Job that an earlier submission of this attempt made.
func (b *Backend) existing(ctx context.Context, name, container string) (*batchv1.Job, error) {
	live, err := b.read(ctx, name)
	if err != nil {
		return nil, err
	}
	r := live[name]
	if r == nil || r.job == nil || r.container != container || r.job.DeletionTimestamp != nil {
		return nil, &dispatch.SubmitError{
			Class: dispatch.TryLater, Text: fmt.Sprintf("the name %s is still taken by another Job", name),
		}
	}
	return r.job, nil
}

func (b *Backend) attach(ctx context.Context, secret *corev1.Secret, job *batchv1.Job) error {
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job.Name, UID: job.UID}}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := b.api.create(ctx, secrets, secret)
		if err == nil || apierrors.IsAlreadyExists(err) {
			return struct{}{}, nil
		}
		if class := classifyRefusal(err).Class; class != dispatch.TryLater && class != dispatch.OutcomeUnknown {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxTries(4))
	if err != nil {
		return fmt.Errorf("cannot store the environment of Job %s: %w", job.Name, err)
	}
	return nil
}

// classifyRefusal reads the error of a create.
func classifyRefusal(err error) *dispatch.SubmitError {
	refusal := func(class dispatch.Refusal, everywhere bool, help string) *dispatch.SubmitError {
		return &dispatch.SubmitError{Class: class, Everywhere: everywhere, Text: err.Error(), Help: help}
	}
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	var code int32
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code = status.Status().Code
	}
	network, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)

	switch {
	case untrusted:
		return refusal(dispatch.SiteFault, true, "Check the kubeconfig's certificate authority.")
	case code == http.StatusUnauthorized, code == 0 && says("getting credentials"):
		return refusal(dispatch.SiteFault, true, "Renew the service's credentials.")
	case code == http.StatusNotFound, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return refusal(dispatch.SiteFault, true, "Create the namespace, or correct Kubernetes.Namespace.")
	case code == http.StatusForbidden && says("cannot create resource"):
		return refusal(dispatch.SiteFault, true, "Apply rbac.yaml; `kube-dispatch check` lists what is missing.")
	case network != nil && network.Op == "dial", code == http.StatusTooManyRequests,
		code == http.StatusInternalServerError && says("failed calling webhook"),
		code == http.StatusForbidden && says("quota"), code == http.StatusConflict:
		return refusal(dispatch.TryLater, true, "")
	case code >= 400 && code < 500 && code != http.StatusRequestTimeout:
		return refusal(dispatch.JobSuspect, false, "If every task is refused, check Kubernetes.JobTemplate and the namespace's policies.")
	}
	return refusal(dispatch.OutcomeUnknown, false, "")
}

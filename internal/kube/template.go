package kube

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sigsjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// TemplateError is a fault in [Options.JobTemplate].
type TemplateError struct{ error }

func (e *TemplateError) Unwrap() error { return e.error }

// parseTemplate reads a site's Job manifest and fills in what all jobs share.
func parseTemplate(text []byte) (*batchv1.Job, error) {
	text, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, err
	}
	job := &batchv1.Job{}
	unknown, err := sigsjson.UnmarshalStrict(text, job)
	if err != nil {
		return nil, err
	}
	if len(unknown) > 0 {
		return nil, advice.Errorf("%w", unknown[0]).Fix("write it as a Job manifest, where the pod's fields go under spec.template.spec")
	}
	if err := checkTemplate(job); err != nil {
		return nil, err
	}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, noteTemplate, fmt.Sprintf("%.8x", sha256.Sum256(text)))
	job.Spec.BackoffLimit = new(int32(0))
	pod := &job.Spec.Template.Spec
	pod.RestartPolicy = corev1.RestartPolicyNever
	// As process 1, a command without a handler would ignore SIGTERM.
	pod.ShareProcessNamespace = cmp.Or(pod.ShareProcessNamespace, new(!pod.HostPID))
	pod.AutomountServiceAccountToken = cmp.Or(pod.AutomountServiceAccountToken, new(pod.ServiceAccountName != ""))
	pod.EnableServiceLinks = cmp.Or(pod.EnableServiceLinks, new(false))
	if len(pod.Containers) == 0 {
		pod.Containers = make([]corev1.Container, 1)
	}
	pod.Containers[0].Name = mainContainer
	if !slices.ContainsFunc(pod.Volumes, isScratch) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{
			Name: scratchVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}},
		})
	}
	return job, nil
}

// checkTemplate refuses what would run a task twice, lose its result, or be
// overwritten.
func checkTemplate(job *batchv1.Job) error {
	spec, pod := job.Spec, job.Spec.Template.Spec
	if job.Kind != "" && job.Kind != "Job" {
		return fmt.Errorf("its kind is %s, not Job", job.Kind)
	}
	if len(pod.Containers) > 1 {
		return advice.Errorf("it has more than one container").Fix("make a sidecar one of initContainers, with restartPolicy: Always")
	}
	var main corev1.Container
	if len(pod.Containers) == 1 {
		main = pod.Containers[0]
	}
	const once, own = "a job is one pod, run once; retries belong to the task", "each task brings its own"
	for _, rule := range []struct {
		broken     bool
		field, why string
	}{
		{job.Name != "" || job.GenerateName != "", "metadata.name", "a Job is named for its task"},
		{job.Namespace != "", "metadata.namespace", "set Kubernetes.Namespace instead"},
		{isOtherThan(spec.Parallelism, 1), "spec.parallelism", once},
		{isOtherThan(spec.Completions, 1), "spec.completions", once},
		{isOtherThan(spec.BackoffLimit, 0), "spec.backoffLimit", once},
		{spec.BackoffLimitPerIndex != nil, "spec.backoffLimitPerIndex", once},
		{spec.PodFailurePolicy != nil, "spec.podFailurePolicy", once},
		{spec.TTLSecondsAfterFinished != nil, "spec.ttlSecondsAfterFinished", "a Job is deleted as soon as its result is stored"},
		{pod.RestartPolicy != "" && pod.RestartPolicy != corev1.RestartPolicyNever, "spec.template.spec.restartPolicy", once},
		{main.RestartPolicy != nil, "the container's restartPolicy", once},
		{main.Image != "", "the container's image", "set Kubernetes.DefaultImage instead"},
		{main.Command != nil || main.Args != nil, "the container's command and args", own},
	} {
		if rule.broken {
			return fmt.Errorf("leave out %s: %s", rule.field, rule.why)
		}
	}
	return nil
}

func isOtherThan(field *int32, value int32) bool { return field != nil && *field != value }

func isScratch(v corev1.Volume) bool { return v.Name == scratchVolume }

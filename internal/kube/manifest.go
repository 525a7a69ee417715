package kube

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// What our Jobs and pods carry. Nothing is ever read from an object's name.
const (
	program = "kube-dispatch"

	labelJob       = program + "/job"
	labelOwner     = program + "/owner"
	labelManagedBy = "app.kubernetes.io/managed-by"
	labelQueue     = "kueue.x-k8s.io/queue-name"

	noteContainer = program + "/task"
	noteOwner     = labelOwner
	noteTemplate  = program + "/template"
	noteRunTime   = program + "/run-seconds"
	noteStop      = program + "/stopped"

	mainContainer = "main"
	scratchVolume = "scratch"
	scratchDir    = "/scratch"
	resourceGPU   = corev1.ResourceName("nvidia.com/gpu")
)

const (
	// overhead is added to memory and scratch, for the page cache, the log and
	// the image's writable layer, which Kubernetes charges to the pod.
	overhead = 512 * units.MiB
	// maxText bounds a command and an environment, which must each fit an object.
	maxText = 512 * units.KiB
)

// SpecError is a part of a spec that Kubernetes cannot take.
type SpecError struct{ Field, Text string }

func (e *SpecError) Error() string { return e.Text }

// Check returns why a spec cannot run here, or nil. It makes no request.
func (b *Backend) Check(spec dispatch.Spec) *SpecError {
	switch image := cmp.Or(spec.Image, b.opts.DefaultImage); {
	case image == "":
		return &SpecError{"image", "a task on Kubernetes needs an image: give --image, or set Kubernetes.DefaultImage"}
	case strings.ContainsFunc(image, unicode.IsSpace):
		return &SpecError{"image", fmt.Sprintf("the image name %q has a space in it", image)}
	case len(spec.Command) == 0:
		return &SpecError{"command", "a task on Kubernetes needs a command"}
	case validation.IsValidLabelValue(spec.Queue) != nil:
		return &SpecError{"queue", fmt.Sprintf("%q is not a name that a Kueue queue can have", spec.Queue)}
	}
	for _, pair := range spec.Env {
		if name, _, _ := strings.Cut(pair, "="); validation.IsEnvVarName(name) != nil {
			return &SpecError{"env", fmt.Sprintf("%q is not a name that a variable can have on Kubernetes", name)}
		}
	}
	return cmp.Or(checkText("command", spec.Command), checkText("env", spec.Env))
}

func checkText(field string, words []string) *SpecError {
	switch text := strings.Join(words, " "); {
	case !utf8.ValidString(text):
		return &SpecError{field, "the command and the environment must be UTF-8 on Kubernetes"}
	case int64(len(text)) > maxText:
		return &SpecError{field, fmt.Sprintf("the command and the environment may each be %s at most on Kubernetes", units.FormatSize(maxText))}
	}
	return nil
}

// Mounts returns where the template mounts volumes, other than for scratch.
func (b *Backend) Mounts() (dirs []string) {
	for _, m := range b.template.Spec.Template.Spec.Containers[0].VolumeMounts {
		if m.Name != scratchVolume {
			dirs = append(dirs, path.Clean(m.MountPath))
		}
	}
	return dirs
}

// Mounted reports whether dir lies on a volume that the template mounts, and so
// means the same to a submitter and to a task.
func (b *Backend) Mounted(dir string) bool {
	return slices.ContainsFunc(b.Mounts(), func(mount string) bool { return strings.HasPrefix(path.Clean(dir)+"/", mount+"/") })
}

// QueueFor returns the Kueue queue that the spec names, if any.
func (b *Backend) QueueFor(spec dispatch.Spec) string { return spec.Queue }

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// jobName is the same for each submission of one attempt, which makes a repeat
// harmless. An id that does not fit a name is cut, and told apart by its hash.
func jobName(container string, attempt int) string {
	name := container + "-" + strconv.Itoa(attempt)
	if attempt >= 0 && validation.IsDNS1123Label(name) == nil {
		return name
	}
	stem := notInName.ReplaceAllString(strings.ToLower(container), "-")
	return strings.TrimLeft(fmt.Sprintf("%.40s-%.8x", stem, sha256.Sum256([]byte(name))), "-")
}

// manifest returns a submission's Job, and the Secret of its environment if it
// has one.
func (b *Backend) manifest(s dispatch.Submission) (*batchv1.Job, *corev1.Secret) {
	job, spec := b.template.DeepCopy(), s.Spec
	job.Name = jobName(s.Container, s.Attempt)
	podMeta, pod := &job.Spec.Template.ObjectMeta, &job.Spec.Template.Spec
	for _, meta := range []*metav1.ObjectMeta{&job.ObjectMeta, podMeta} {
		metav1.SetMetaDataLabel(meta, labelJob, job.Name)
		metav1.SetMetaDataLabel(meta, labelManagedBy, program)
		metav1.SetMetaDataAnnotation(meta, noteContainer, s.Container)
		if owner := b.opts.Owner; owner != "" {
			metav1.SetMetaDataLabel(meta, labelOwner, labelValue(owner))
			metav1.SetMetaDataAnnotation(meta, noteOwner, owner)
		}
	}
	metav1.SetMetaDataAnnotation(podMeta, "cluster-autoscaler.kubernetes.io/safe-to-evict", "false")
	metav1.SetMetaDataAnnotation(podMeta, "karpenter.sh/do-not-disrupt", "true")
	if spec.Queue != "" {
		metav1.SetMetaDataLabel(&job.ObjectMeta, labelQueue, spec.Queue)
	}
	if spec.RunTime > 0 {
		limitTime(&job.Spec.Template, spec.RunTime)
	}
	if spec.Preemptible {
		recordDisruption(&job.Spec)
	}
	place(pod, spec.Preemptible, s.Avoid)

	main := &pod.Containers[0]
	main.Image = cmp.Or(spec.Image, b.opts.DefaultImage)
	for _, arg := range spec.Command {
		// The kubelet expands $(NAME), and reads $$ as $.
		main.Command = append(main.Command, strings.ReplaceAll(arg, "$", "$$"))
	}
	if b.Mounted(spec.Dir) {
		main.WorkingDir = spec.Dir
	}
	reserve(&main.Resources, spec.Size, spec.MilliCPUs)
	mountScratch(pod, job.Name)
	return job, hideEnv(main, job.Name, spec.Env)
}

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// labelValue returns as much of a text as a label can hold.
func labelValue(text string) string {
	text = strings.TrimLeft(notInLabel.ReplaceAllString(text, "-"), "_.-")
	return strings.TrimRight(text[:min(len(text), validation.LabelValueMaxLength)], "_.-")
}

// recordDisruption has a Job itself say that its pod was evicted or lost with its
// node. The pod may be gone before a service that was stopped can see it.
func recordDisruption(job *batchv1.JobSpec) {
	job.PodReplacementPolicy = new(batchv1.Failed) // A failure policy allows no other.
	job.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action:          batchv1.PodFailurePolicyActionFailJob,
		OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
	}}}
}

// reserve makes requests equal limits for all that a size asks for.
func reserve(r *corev1.ResourceRequirements, size dispatch.Size, milliCPUs int) {
	asked := corev1.ResourceList{}
	if milli := cmp.Or(milliCPUs, 1000*size.CPUs); milli > 0 {
		asked[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(milli), resource.DecimalSI)
	}
	if size.GPUs > 0 {
		asked[resourceGPU] = *resource.NewQuantity(int64(size.GPUs), resource.DecimalSI)
	}
	if size.Memory > 0 {
		asked[corev1.ResourceMemory] = *resource.NewQuantity(size.Memory+overhead, resource.BinarySI)
	}
	if size.Scratch > 0 {
		asked[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(size.Scratch+overhead, resource.BinarySI)
	}
	for _, list := range []*corev1.ResourceList{&r.Requests, &r.Limits} {
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		maps.Copy(*list, asked)
	}
}

// mountScratch gives the task its TMPDIR. On a host's directory, which others
// share, that is a subdirectory.
func mountScratch(pod *corev1.PodSpec, name string) {
	main := &pod.Containers[0]
	i := slices.IndexFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool {
		return m.Name == scratchVolume || path.Clean(m.MountPath) == scratchDir
	})
	if i < 0 {
		mount := corev1.VolumeMount{Name: scratchVolume, MountPath: scratchDir}
		if volume := pod.Volumes[slices.IndexFunc(pod.Volumes, isScratch)]; volume.EmptyDir == nil && volume.Ephemeral == nil {
			mount.SubPath = name
		}
		i, main.VolumeMounts = len(main.VolumeMounts), append(main.VolumeMounts, mount)
	}
	if !slices.ContainsFunc(main.Env, func(v corev1.EnvVar) bool { return v.Name == "TMPDIR" }) {
		main.Env = append(main.Env, corev1.EnvVar{Name: "TMPDIR", Value: main.VolumeMounts[i].MountPath})
	}
}

// hideEnv puts the environment in a Secret, since many may read a pod. It wins
// over the template's.
func hideEnv(main *corev1.Container, name string, env []string) *corev1.Secret {
	if len(env) == 0 {
		return nil
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{labelJob: name, labelManagedBy: program}},
		Immutable:  new(true),
		Data:       map[string][]byte{},
	}
	for _, pair := range env {
		key, value, _ := strings.Cut(pair, "=")
		secret.Data[key] = []byte(value)
	}
	main.Env = slices.DeleteFunc(main.Env, func(v corev1.EnvVar) bool { return secret.Data[v.Name] != nil })
	main.EnvFrom = append(main.EnvFrom, corev1.EnvFromSource{
		SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	})
	return secret
}

package kube

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

type ManifestSuite struct{}

var _ = check.Suite(&ManifestSuite{})

const siteTemplate = `
metadata:
  labels: {kueue.x-k8s.io/queue-name: normal}
spec:
  template:
    spec:
      serviceAccountName: tasks
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: pool, operator: In, values: [a]}]
              - matchExpressions: [{key: pool, operator: In, values: [b]}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: scratch, hostPath: {path: /local, type: Directory}}
      containers:
        - env: [{name: SITE, value: here}, {name: MODE, value: site}]
          resources: {requests: {memory: 1Gi}}
          volumeMounts: [{name: data, mountPath: /data}]
`

func offline(c *check.C, template string) *Backend {
	parsed, err := parseTemplate([]byte(template))
	c.Assert(err, check.IsNil)
	return &Backend{template: parsed, opts: Options{DefaultImage: "default"}}
}

func render(b *Backend, spec dispatch.Spec, avoid ...string) (*batchv1.Job, corev1.PodSpec, *corev1.Secret) {
	job, secret := b.manifest(dispatch.Submission{Container: "store-task", Attempt: 2, Spec: spec, Avoid: avoid})
	return job, job.Spec.Template.Spec, secret
}

func asJSON(c *check.C, v any) string {
	text, err := json.Marshal(v)
	c.Assert(err, check.IsNil)
	return string(text)
}

func (*ManifestSuite) TestJob(c *check.C) {
	job, pod, secret := render(offline(c, ""), dispatch.Spec{
		Size:    dispatch.Size{CPUs: 4, Memory: units.GiB, Scratch: 10 * units.GiB, GPUs: 2},
		Command: []string{"sh", "-c", "echo $(HOME) $$"}, Dir: "/home/user", RunTime: time.Hour,
	})
	c.Check(job.Name, check.Equals, "store-task-2")
	c.Check(*job.Spec.BackoffLimit, check.Equals, int32(0))
	c.Check(job.Spec.ActiveDeadlineSeconds, check.IsNil)
	c.Check(job.Spec.Template.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], check.Equals, "false")
	c.Check(pod.RestartPolicy, check.Equals, corev1.RestartPolicyNever)
	c.Check(*pod.AutomountServiceAccountToken, check.Equals, false)
	c.Check(*pod.ActiveDeadlineSeconds, check.Equals, int64(7*3600))
	c.Check(pod.Volumes[0].EmptyDir, check.NotNil)
	c.Check(secret, check.IsNil)
	const amounts = `{"cpu":"4","ephemeral-storage":"10752Mi","memory":"1536Mi","nvidia.com/gpu":"2"}`
	c.Check(asJSON(c, pod.Containers), check.Equals, `[{"name":"main","image":"default","command":["sh","-c","echo $$(HOME) $$$$"],`+
		`"env":[{"name":"TMPDIR","value":"/scratch"}],"resources":{"limits":`+amounts+`,"requests":`+amounts+`},`+
		`"volumeMounts":[{"name":"scratch","mountPath":"/scratch"}],`+
		`"livenessProbe":{"tcpSocket":{"port":1},"initialDelaySeconds":3601,"periodSeconds":1,"failureThreshold":1}}]`)
}

func (*ManifestSuite) TestAnyOwnerFitsALabel(c *check.C) {
	b := offline(c, "")
	for owner, want := range map[string]string{
		"ann": "ann", `LAB\ann@example.org`: "LAB-ann-example.org", "_é.": "", strings.Repeat("a", 62) + " b": strings.Repeat("a", 62),
	} {
		b.opts.Owner = owner
		job, _, _ := render(b, dispatch.Spec{})
		c.Check([]string{job.Labels[labelOwner], job.Spec.Template.Labels[labelOwner], job.Annotations[noteOwner]}, check.DeepEquals, []string{want, want, owner})
	}
}

func (*ManifestSuite) TestTemplateIsKeptAndNeverChanged(c *check.C) {
	b := offline(c, siteTemplate)
	before := asJSON(c, b.template)
	job, pod, secret := render(b, dispatch.Spec{Image: "own", Queue: "long", Dir: "/data/run", Env: []string{"MODE=", "TOKEN=a=b"}}, "bad1", "bad2")
	c.Check(asJSON(c, b.template), check.Equals, before)

	main := pod.Containers[0]
	c.Check(job.Labels[labelQueue], check.Equals, "long")
	c.Check(*pod.AutomountServiceAccountToken, check.Equals, true)
	c.Check(main.Image, check.Equals, "own")
	c.Check(main.WorkingDir, check.Equals, "/data/run")
	c.Check(main.Resources.Requests.Memory().String(), check.Equals, "1Gi")
	c.Check(main.VolumeMounts[1], check.DeepEquals, corev1.VolumeMount{Name: "scratch", MountPath: "/scratch", SubPath: job.Name})
	c.Check(main.Env, check.DeepEquals, []corev1.EnvVar{{Name: "SITE", Value: "here"}, {Name: "TMPDIR", Value: "/scratch"}})
	c.Check(main.EnvFrom[0].SecretRef.Name, check.Equals, secret.Name)
	c.Check(string(secret.Data["TOKEN"]), check.Equals, "a=b")
	c.Check(strings.Contains(asJSON(c, job), "a=b"), check.Equals, false)
	terms := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	c.Assert(terms, check.HasLen, 2)
	for _, term := range terms {
		c.Check(asJSON(c, term), check.Matches, `.*"pool".*"key":"eks.amazonaws.com/capacityType","operator":"NotIn","values":\["SPOT"\].*"bad1".*"bad2".*`)
	}

	job, _, _ = render(b, dispatch.Spec{})
	c.Check(job.Labels[labelQueue], check.Equals, "normal")
}

func (*ManifestSuite) TestMounted(c *check.C) {
	b := offline(c, siteTemplate)
	for dir, want := range map[string]bool{"/data": true, "/data/a/": true, "/database": false, "/data/../etc": false, "": false} {
		c.Check(b.Mounted(dir), check.Equals, want, check.Commentf(dir))
	}
}

func (*ManifestSuite) TestSpotNodes(c *check.C) {
	_, pod, _ := render(offline(c, ""), dispatch.Spec{Preemptible: true})
	c.Check(pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, check.IsNil)
	c.Check(asJSON(c, pod.Affinity), check.Matches, `.*"key":"cloud.google.com/gke-spot","operator":"In","values":\["true"\].*`)
	c.Check(pod.Tolerations, check.HasLen, len(spotLabels))

	_, pod, _ = render(offline(c, `spec: {template: {spec: {nodeSelector: {karpenter.sh/capacity-type: spot}}}}`), dispatch.Spec{})
	c.Check(pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, check.IsNil)
}

func (*ManifestSuite) TestBadTemplates(c *check.C) {
	for template, want := range map[string]string{
		`nodeSelector: {a: b}`:                         `unknown field "nodeSelector"; .* under spec.template.spec`,
		`spec: {template: {spec: {nodeselector: {}}}}`: `unknown field "spec.template.spec.nodeselector".*`,
		`spec: {template: {spec: {tolerations: yes}}}`: `.*tolerations.*`,
		`kind: Pod`:                          `its kind is Pod, not Job`,
		`spec: {backoffLimit: 3}`:            `leave out spec.backoffLimit: .*`,
		`spec: {ttlSecondsAfterFinished: 0}`: `leave out spec.ttlSecondsAfterFinished: .*`,
		`spec: {template: {spec: {restartPolicy: OnFailure}}}`:       `leave out .*restartPolicy: .*`,
		`spec: {template: {spec: {containers: [{image: x}]}}}`:       `leave out the container's image: set Kubernetes.DefaultImage instead`,
		`spec: {template: {spec: {containers: [{}, {name: side}]}}}`: `it has more than one container.*`,
	} {
		_, err := parseTemplate([]byte(template))
		c.Check(err, check.ErrorMatches, want)
	}
}

func (*ManifestSuite) TestCheck(c *check.C) {
	b, run := offline(c, ""), []string{"true"}
	c.Check(b.Check(dispatch.Spec{Command: run, Env: []string{"A_b=é"}, Queue: "long"}), check.IsNil)
	for want, spec := range map[string]dispatch.Spec{
		".*needs a command":        {},
		".*has a space.*":          {Command: run, Image: "busybox "},
		".*Kueue queue.*":          {Command: run, Queue: "a b"},
		".*must be UTF-8.*":        {Command: []string{"caf\xe9"}},
		`"f%%" is not a name.*`:    {Command: run, Env: []string{"f%%=secret"}},
		".*512.* at most on Kub.*": {Command: run, Env: []string{"A=" + strings.Repeat("x", int(maxText))}},
	} {
		c.Check(b.Check(spec), check.ErrorMatches, want)
	}
	b.opts.DefaultImage = ""
	c.Check(b.Check(dispatch.Spec{Command: run}), check.ErrorMatches, ".*needs an image: give --image.*")
}

func (*ManifestSuite) TestNodeSize(c *check.C) {
	has := corev1.ResourceList{"cpu": resource.MustParse("7900m"), "memory": resource.MustParse("16Gi")}
	c.Check(nodeSize(has), check.Equals, dispatch.Size{CPUs: 7, Memory: 16*units.GiB - overhead, Scratch: dispatch.Unknown})
	has[resourceGPU] = resource.MustParse("0")
	c.Check(nodeSize(has).GPUs, check.Equals, dispatch.Unknown)
	c.Check(nodeSize(nil).CPUs, check.Equals, dispatch.Unknown)
}

func FuzzJobName(f *testing.F) {
	f.Add("k3f9x2ab-7qm4zd", "K3F9X2AB-7QM4ZD", 1)
	f.Add(strings.Repeat("a", 100), strings.Repeat("a", 101), 12)
	f.Add("", "-", 0)
	f.Fuzz(func(t *testing.T, a, b string, attempt int) {
		name := jobName(a, attempt)
		if faults := validation.IsDNS1123Label(name); faults != nil {
			t.Errorf("%q: %v", name, faults)
		}
		if name == jobName(a, attempt+1) || a != b && name == jobName(b, attempt) {
			t.Errorf("%q names two jobs", name)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add(siteTemplate)
	f.Fuzz(func(t *testing.T, text string) {
		template, err := parseTemplate([]byte(text))
		if err != nil {
			return
		}
		if job, _, _ := render(&Backend{template: template}, dispatch.Spec{Env: []string{"A=b"}}, "host"); *job.Spec.BackoffLimit != 0 {
			t.Errorf("%q allows a second pod", text)
		}
	})
}

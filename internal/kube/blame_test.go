package kube

import (
	"time"

	"gopkg.in/check.v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// These tests are on whose fault it is that a pod waits or ends.

func fromYAML[T any](c *check.C, text string) (value T) {
	c.Assert(yaml.UnmarshalStrict([]byte(text), &value), check.IsNil)
	return value
}

// slowMount is a mount that fails for a reason that may pass.
func slowMount(c *check.C) *status {
	st := loadStatus(c, "failed-mount")
	for i := range st.WarningEvents {
		st.WarningEvents[i].Message = "timed out waiting for the condition"
	}
	return st
}

func (*ClassifySuite) TestAWaitIsJudgedByTheNodes(c *check.C) {
	const (
		ready    = `status: {allocatable: {cpu: 8, memory: 8Gi}, conditions: [{type: Ready, status: "True"}]}`
		small    = `status: {allocatable: {cpu: 7, memory: 8Gi}, conditions: [{type: Ready, status: "True"}]}`
		notReady = `status: {allocatable: {cpu: 8, memory: 8Gi}, conditions: [{type: Ready, status: Unknown}]}`
		foreign  = "spec: {taints: [{key: team, value: b, effect: NoSchedule}]}\n"
		daemon   = `containers: [{name: d, resources: {requests: {cpu: 100m}}}]`
	)
	for name, tc := range map[string]struct {
		nodes       []string
		daemon, pod string
		want        queue.Wait
	}{
		"full":                         {nodes: []string{small, notReady, foreign + ready, ready}, want: queue.WaitBusy},
		"too small":                    {nodes: []string{small}, want: queue.WaitNoHost},
		"not ready":                    {nodes: []string{small, notReady, foreign + ready}, want: queue.WaitHostsDown},
		"cordoned":                     {nodes: []string{"spec: {unschedulable: true}\n" + ready}, want: queue.WaitHostsDown},
		"short of disk":                {nodes: []string{"spec: {taints: [{key: node.kubernetes.io/disk-pressure, effect: NoSchedule}]}\n" + ready}, want: queue.WaitHostsDown},
		"yet to report":                {nodes: []string{"{}"}, want: queue.WaitHostsDown},
		"another team's":               {nodes: []string{small, foreign + ready}, want: queue.WaitNoHost},
		"another team's, and down":     {nodes: []string{foreign + notReady}, want: queue.WaitNoHost},
		"tolerated":                    {nodes: []string{foreign + ready}, pod: "tolerations: [{key: team, operator: Exists}]", want: queue.WaitBusy},
		"only preferred for others":    {nodes: []string{"spec: {taints: [{key: team, effect: PreferNoSchedule}]}\n" + ready}, want: queue.WaitBusy},
		"a spot node":                  {nodes: []string{"metadata: {labels: {karpenter.sh/capacity-type: spot}}\n" + ready}, want: queue.WaitNoHost},
		"a DaemonSet holds some":       {nodes: []string{ready}, daemon: daemon, want: queue.WaitNoHost},
		"a DaemonSet on other nodes":   {nodes: []string{ready}, daemon: daemon + "\nnodeSelector: {a: b}", want: queue.WaitBusy},
		"a DaemonSet that is kept off": {nodes: []string{foreign + ready}, daemon: daemon, pod: "tolerations: [{operator: Exists}]", want: queue.WaitBusy},
	} {
		var daemons []demand
		if tc.daemon != "" {
			daemons = append(daemons, demandOf(fromYAML[corev1.PodSpec](c, tc.daemon)))
		}
		st, s := loadStatus(c, "unschedulable"), newScene()
		_, st.Pods[0].Spec, _ = render(offline(c, "spec: {template: {spec: {"+tc.pod+"}}}"), dispatch.Spec{Size: dispatch.Size{CPUs: 8}})
		for _, text := range tc.nodes {
			s.site.inventory.nodes = append(s.site.inventory.nodes, newNode(fromYAML[corev1.Node](c, text), daemons))
		}
		c.Check(s.show(st).job().Wait, check.Equals, tc.want, check.Commentf(name))
	}
}

func (s *BackendSuite) TestHostsLeaveOutWhatDaemonSetsHold(c *check.C) {
	s.do(func() {
		s.put("daemonsets", new(fromYAML[appsv1.DaemonSet](c, `{metadata: {name: d}, status: {desiredNumberScheduled: 1}, spec: {template: {spec: {containers: [{name: d, resources: {requests: {cpu: 1, memory: 1Gi}}}]}}}}`)))
	})
	hosts, err := s.open(Options{}).Hosts(ctx)
	c.Check([]any{hosts, err}, check.DeepEquals, []any{[]dispatch.Size{{CPUs: 6, Memory: 15<<30 - overhead, Scratch: dispatch.Unknown}}, nil})
}

func (*ClassifySuite) TestAMountThatKeepsFailingIsTheSitesFault(c *check.C) {
	s := newScene().show(slowMount(c))
	c.Check(s.job().Wait, check.Equals, queue.WaitStarting)
	c.Check(s.after(grace).show(slowMount(c)).job().Wait, check.Equals, queue.WaitSite)
}

func (*ClassifySuite) TestANodeThatCannotFetchASecretIsTheSitesFault(c *check.C) {
	st := loadStatus(c, "create-container-config-error")
	mainState(st).Waiting.Message = "failed to sync secret cache: timed out waiting for the condition"
	s := newScene().show(st)
	c.Check(s.job().Wait, check.Equals, queue.WaitStarting)
	c.Check(s.after(grace).job().Wait, check.Equals, queue.WaitSite)
}

func (*ClassifySuite) TestOnlyAJobFromAnotherTemplateIsStuckOnTheSite(c *check.C) {
	s := newScene().show(loadStatus(c, "create-container-config-error"))
	c.Check(s.after(100*grace).job().Stuck, check.Equals, false)
	s.site.template = "corrected"
	c.Check(s.job().Stuck, check.Equals, true)

	s = newScene().show(loadStatus(c, "running"))
	s.site.template = "corrected"
	c.Check(s.job().Stuck, check.Equals, false)
}

func (*ClassifySuite) TestADeniedPullFailsOnlyAnImageThatHasNeverRun(c *check.C) {
	for _, message := range []string{
		`failed to resolve reference "r/x:1": unexpected status from HEAD request to https://r/v2/x/manifests/1: 401 Unauthorized`,
		"pull access denied, repository does not exist or may require authorization",
	} {
		st := loadStatus(c, "err-image-pull")
		mainState(st).Waiting.Message = message
		c.Check(newScene().show(st).job().Wait, check.Equals, queue.WaitNever)

		s := newScene().show(st)
		s.imagesRun[""] = true
		c.Check(s.job().Wait, check.Equals, queue.WaitStarting)
		c.Check(s.after(grace).job().Wait, check.Equals, queue.WaitSite)

		st.WarningEvents[0].Kind, st.WarningEvents[0].Reason = "Pod", reasonNoPullSecret
		c.Check(newScene().show(st).job().Wait, check.Equals, queue.WaitSite)
	}
}

func (*ClassifySuite) TestAQuotaThatDemandsSizesNamesTheFlags(c *check.C) {
	st := loadStatus(c, "quota-no-pod")
	st.WarningEvents[1].Message = `Error creating: pods "x" is forbidden: failed quota: q: must specify limits.memory for: main,side; requests.cpu for: main`
	s := newScene().show(st)
	c.Check(s.job().Details().Help, check.Matches, "Give --cpus and --memory, .*")
	job := s.after(grace).show(st).job()
	c.Check([]any{job.Wait, job.Details().Help[:11]}, check.DeepEquals, []any{queue.WaitNever, "Give --cpus"})

	quotas := fromYAML[[]corev1.ResourceQuota](c, `[{spec: {hard: {requests.cpu: 1, limits.memory: 1, pods: 1}}}, {spec: {hard: {memory: 1}, scopes: [Terminating]}}]`)
	for _, tc := range []struct {
		template, ranges string
		want             []string
	}{
		{"{}", "[]", []string{"requests.cpu", "limits.memory"}},
		{"requests: {cpu: 1, memory: 1}", "[]", []string{"limits.memory"}},
		{"limits: {cpu: 1}", "[{spec: {limits: [{type: Container, default: {memory: 1}}]}}]", nil},
	} {
		got := unmetDemands(quotas, fromYAML[[]corev1.LimitRange](c, tc.ranges), fromYAML[corev1.ResourceRequirements](c, tc.template))
		c.Check(got, check.DeepEquals, tc.want)
	}
}

func (*ClassifySuite) TestOnlyACommandThatReachedItsProbeMetItsTimeLimit(c *check.C) {
	for _, tc := range []struct {
		template string
		ran      int64
		want     queue.Cause
	}{
		{"", 5, ""},
		{"", 6, queue.CauseRunLimit},
		{"spec: {template: {spec: {containers: [{livenessProbe: {exec: {command: [x]}}}]}}}", 6, ""},
	} {
		st := loadStatus(c, "succeeded")
		manifest, spec, _ := render(offline(c, tc.template), dispatch.Spec{RunTime: 5 * time.Second})
		st.Pods[0].Annotations, st.Pods[0].Spec = manifest.Spec.Template.Annotations, spec
		end := mainState(st).Terminated
		end.StartedAt, end.FinishedAt = metav1.Unix(1000, 0), metav1.Unix(1000+tc.ran, 0)
		job := newScene().show(st).job()
		c.Check([]any{job.Cause, job.Details()}, check.DeepEquals, []any{tc.want, queue.Details{StartedAt: 1000, EndedAt: 1000 + tc.ran}})
	}
}

func (*ClassifySuite) TestExitCodesExplainOnlyACommandsOwnEnd(c *check.C) {
	for name, want := range map[string]string{"failed-exit-3": "three", "oom-killed": "", "start-error": ""} {
		s := newScene().show(loadStatus(c, name))
		s.site.exitCodes = map[string]string{"3": "three", "137": "killed"}
		c.Check(s.job().Details().Help, check.Equals, want)
	}
}

package compat

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli"
)

// checkBreak checks that a message about what is lost begins with want, or if
// that is empty, that nothing is lost.
func checkBreak(c *check.C, before, after facts, want string) {
	breaks, _ := compare(before, after)
	if want == "" {
		c.Check(breaks, check.HasLen, 0)
	} else if !slices.ContainsFunc(breaks, func(message string) bool { return strings.HasPrefix(message, want) }) {
		c.Errorf("want %q, got %q", want, breaks)
	}
}

func (s *Suite) TestEditsOfTheSource(c *check.C) {
	for _, test := range []struct {
		list                        func(*tree, *facts) error
		pkg, old, replacement, want string
	}{
		{goAPI, "queue", "func NewCache(", "func New(", "removed: queue.NewCache: func(queue.Options) *queue.Cache"},
		{goAPI, "queue", "Of(container string)", "Of(container string, all bool)", "changed: queue.Snapshot.Of"},
		{goAPI, "queue", "(j Job) Alive", "(j *Job) Alive", "changed: queue.Job.Alive"},
		{goAPI, "queue", "PeakMemory int64", "PeakMemory int", "changed: queue.Job.PeakMemory"},
		{goAPI, "queue", `= "pending"`, `= "waiting"`, "changed: queue.Pending"},
		{goAPI, "queue", "Source interface {", "Source interface {\nClose()", "changed: queue.Source"},
		{goAPI, "queue", "type Job struct {", "type Job struct {\nTags []string", "removed: queue.Job can be compared"},
		{goAPI, "queue", "type Job struct {", "type Job struct {\nUser string", ""},
		{goAPI, "queue", "Of(container string)", "Of(id string)", ""},
		{goAPI, "config", "RuntimeEngine ", "Engine ", "removed: config.Cluster.Containers.RuntimeEngine"},

		{settings, "config", "PendingJobs ", "Pending ", "removed: Limits.PendingJobs: int"},
		{settings, "config", "StateDir string", "StateDir string `config:\"-\"`", "removed: StateDir"},
		{settings, "config", "Partition string", "Partition []string", "removed: LSF.Routes[].Partition"},

		{commands, "cmd/fakelsf", `"no-exec"`, `"dry"`, "removed: fakelsf run --no-exec"},
		{commands, "cmd/fakelsf", `"latency"`, `"lag"`, "removed: fakelsf run --latency"},
		{commands, "cmd/fakelsf", `"user-slots"`, `"slots-each"`, "removed: fakelsf run --queue user-slots"},
		{commands, "cmd/fakelsf", `"serve"`, `"start"`, "removed: fakelsf serve"},
		{commands, "fakelsf", `"clear"`, `"reset"`, "removed: fakectl clear"},

		{environment, "internal/service", `"XDG_STATE_HOME"`, `"STATE_HOME"`, "removed: XDG_STATE_HOME"},
		{environment, "internal/service", `"_STATE_DIR"`, `"_HOME"`, "removed: PROGRAM_STATE_DIR"},
		{environment, "fakelsf", "LSB_QUEUE=", "QUEUE=", "removed: LSB_QUEUE"},

		{routes, "internal/manage", `"/pause"`, `"/hold"`, "removed: /manage/v1/pause POST"},
		{routes, "internal/manage", ":container", ":id", ""},
		{routes, "internal/standalone/api", `MethodPost, "retry"`, `MethodPut, "retry"`, "removed: /queue/v1/retry POST"},
		{routes, "internal/standalone/api", "/queue/v1/", "/queue/v2/", "removed: /queue/v1/tasks GET"},
		{routes, "internal/tes", `"service-info"`, `"info"`, "removed: /ga4gh/tes/v1/service-info GET"},

		{jsonFields, "internal/manage", `json:"healthy"`, `json:"ok"`, "removed: manage.Status healthy"},
		{jsonFields, "internal/manage", `json:"healthy"`, `json:"healthy,omitempty"`, "changed: manage.Status healthy"},
		{jsonFields, "dispatch", `"priority,string"`, `"priority"`, "changed: dispatch.Summary priority"},
		{jsonFields, "internal/cli/commands", `json:"skipped"`, `json:"-"`, "removed: commands.finalCounts skipped"},
		{jsonFields, "internal/cli/commands/taskfile", `"gpus":`, `"gpu":`, "removed: task file gpus"},

		{metrics, "internal/service", "_reload_failed", "_reload_ok", "removed: lsf_dispatch_reload_failed"},
		{metrics, "internal/service", `{"sha256"}`, `{"hash"}`, "changed: arvados_config_load_timestamp_seconds: gauge{sha256}"},

		{values, "dispatch", `"cluster_busy"`, `"busy"`, "removed: dispatch.Reason cluster_busy"},
		{values, "queue", `"memory_limit"`, `"oom"`, "removed: queue.Cause memory_limit"},
		{values, "internal/manage", `"wrong_token"`, `"forbidden"`, "removed: manage.Cause wrong_token"},
	} {
		c.Logf("%s: %q becomes %q", test.pkg, test.old, test.replacement)
		edited, err := s.tree.edited(test.pkg, test.old, test.replacement)
		if c.Check(err, check.IsNil) {
			checkBreak(c, listed(c, s.tree, test.list), listed(c, edited, test.list), test.want)
		}
	}
}

func (*Suite) TestChangesToCommands(c *check.C) {
	for want, change := range map[string]func(submit *cobra.Command){
		"removed: lsf-dispatch submit --cpus": func(submit *cobra.Command) { submit.Flag("cpus").Name = "cores" },
		"changed: lsf-dispatch submit --wait": func(submit *cobra.Command) { submit.Flag("wait").NoOptDefVal = "" },
		"removed: lsf-dispatch submit":        func(submit *cobra.Command) { submit.Use = "add" },
		"":                                    func(submit *cobra.Command) { submit.Flags().Bool("new", false, "") },
	} {
		var before, after facts
		before.addCommand(cli.Root(cli.LSF()))
		root := cli.Root(cli.LSF())
		submit, _, err := root.Find([]string{"submit"})
		c.Assert(err, check.IsNil)
		change(submit)
		after.addCommand(root)
		checkBreak(c, before, after, want)
	}
}

func (*Suite) TestALabelMoreOnTheCoresMetrics(c *check.C) {
	var before, after facts
	c.Assert(before.addCoreMetrics(nil), check.IsNil)
	c.Assert(after.addCoreMetrics(prometheus.Labels{"site": "a"}), check.IsNil)
	checkBreak(c, before, after, "changed: lsf_dispatch_jobs: gauge{phase}")
	checkBreak(c, before, after, "changed: lsf_dispatch_command_duration_seconds: histogram{command}")
}

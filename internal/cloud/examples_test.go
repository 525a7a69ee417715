package cloud

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"gopkg.in/check.v1"
)

const examples = "../../packaging/examples/cloud-nodes/"

// standIns play a node's programs. After half an hour, sleep ends the script.
const standIns = `
shutdown() { echo shutdown; }
sleep() { slept=$((slept + 1)); [ $slept -le 30 ] || exit 0; }
timeout() { shift; "$@"; }
setsid() { :; }
lsid() { $reached; }
kubectl() { $reached; }
pgrep() { echo $((1 + jobs)); }
crictl() { echo POD NAMESPACE; echo a kube-system 0; [ $jobs = 0 ] || echo b kube-dispatch 0; }
`

// bootExample runs an example's user data, then the watch that it leaves behind.
// They see a directory in place of the machine, and none of its programs.
func bootExample(c *check.C, name, uptime, facts string) string {
	settings, err := LoadSettings(examples + "config.yml")
	c.Assert(err, check.IsNil)
	machine := &settings.Pools["main"].Machine
	machine.UserData, settings.JoinDetails = examples+name, []string{"echo", "echo joined"}
	c.Assert(machine.loadTemplate(), check.IsNil)
	request, err := settings.NewRequest(context.Background(), Marks{Pool: "main"}, Market{Spot: true}, 1)
	c.Assert(err, check.IsNil)

	dir := c.MkDir()
	for _, program := range []string{"sh", "cat", "cut", "grep", "tail"} {
		path, err := exec.LookPath(program)
		c.Assert(err, check.IsNil)
		c.Assert(os.Symlink(path, filepath.Join(dir, program)), check.IsNil)
	}
	for file, text := range map[string]string{"uptime": uptime, "profile.lsf": "LSF_ENVDIR=. LSF_SERVERDIR=.", "lsf_daemons": "#!/bin/sh\necho joined"} {
		c.Assert(os.WriteFile(filepath.Join(dir, file), []byte(text+"\n"), 0o700), check.IsNil)
	}
	script := strings.NewReplacer("/opt/lsf/conf/", "./", "/run/", "./", "/proc/", "./", "/etc/default/", "./").Replace(request.UserData)
	cmd := exec.Command("sh", "-c", standIns+facts+"\n"+script+". ./cloud-nodes-watch")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir}
	out, _ := cmd.CombinedOutput()
	return strings.Join(strings.Fields(string(out)), " ")
}

func (*Suite) TestAnExampleShutsDownOnlyANodeThatIsLateOrIdleAndCutOff(c *check.C) {
	for _, name := range []string{"lsf-node.sh", "kubernetes-node.sh"} {
		for _, row := range [][3]string{
			{"60.5 1", "reached=true jobs=0", "joined"},
			{"60.5 1", "reached=false jobs=1", "joined"},
			{"60.5 1", "reached=false jobs=0", "joined shutdown"},
			{"451.5 1", "reached=true jobs=0", "shutdown"},
		} {
			c.Check(bootExample(c, name, row[0], row[1]), check.Equals, row[2], check.Commentf("%s: %q", name, row))
		}
	}
}

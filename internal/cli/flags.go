package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

const defaultArvadosFile = "/etc/arvados/config.yml"

var serveFlags = []service.Flag{
	{Name: "listen", Usage: "also serve the API and the page at `HOST:PORT`, with tokens", Set: func(cfg *config.Config, value string) error {
		cfg.Management.Listen = value
		return nil
	}},
	{Name: "remote-listen", Usage: "as --remote, but at `HOST:PORT`", Set: func(cfg *config.Config, value string) error {
		cfg.Standalone.RemoteListen = value
		return nil
	}},
	{Name: "poll-interval", Usage: "poll the scheduler every `TIME` (default 10s)", Set: func(cfg *config.Config, value string) (err error) {
		cfg.PollInterval, err = units.ParseDuration(value)
		return err
	}},
	{Name: "log-level", Usage: "log at `LEVEL`: debug, info, warn or error (default info)", Set: func(cfg *config.Config, value string) error {
		cfg.Log.Level = value
		return nil
	}},
}

// flags is what the command line says about the settings.
type flags struct {
	program                     service.Program
	file, stateDir, pprof       string
	standalone, remote, standby bool
	overrides                   []func(*config.Config) error
}

func (f *flags) addPersistent(root *cobra.Command) {
	usage := "read settings from `FILE`, or from standard input for -"
	if !f.program.QueueOnly {
		usage = "read settings from `FILE`: ours or Arvados's, or - for standard input (default $ARVADOS_CONFIG or " + defaultArvadosFile + ")"
	}
	root.PersistentFlags().StringVar(&f.file, "config", "", usage)
	root.PersistentFlags().StringVar(&f.stateDir, "state-dir", "", "keep the built-in queue in `DIR` (default ~/.local/state/"+f.program.Name+")")
}

func (f *flags) addServing(cmd *cobra.Command) {
	set := cmd.Flags()
	set.BoolVar(&f.standalone, "standalone", false, "serve the built-in queue, with no need of a file")
	set.BoolVar(&f.remote, "remote", false, "let commands on other nodes reach the built-in queue, by TLS")
	set.StringVar(&f.pprof, "pprof", "", "serve Go's profiles at `HOST:PORT`, with no token")
	for _, flag := range append(serveFlags, f.program.Flags...) {
		set.Func(flag.Name, flag.Usage, func(value string) error {
			apply := func(cfg *config.Config) error { return flag.Set(cfg, value) }
			f.overrides = append(f.overrides, apply)
			// A value that is wrong by itself is bad usage, not a bad file.
			alone := config.Default()
			return cmp.Or(apply(alone), alone.Validate())
		})
	}
	if f.program.QueueOnly {
		set.Lookup("standalone").Hidden = true // It has no other mode.
		return
	}
	// Every Arvados service takes these, so unit files may have them.
	set.Bool("skip-legacy", false, "ignored")
	set.Lookup("skip-legacy").Hidden = true
	for _, service := range []string{"keepstore", "keepweb", "keepproxy", "keepbalance", "ws", "crunch-dispatch-slurm"} {
		name := "legacy-" + service + "-config"
		set.String(name, "", "ignored")
		set.Lookup(name).Hidden = true
	}
}

func arvadosFile() string { return cmp.Or(os.Getenv("ARVADOS_CONFIG"), defaultArvadosFile) }

// forService loads the settings to serve with. The upstream is never guessed:
// an Arvados file that was emptied by mistake must not start a built-in queue.
func (f *flags) forService() (*config.Config, error) {
	standalone := f.standalone || f.standby || f.program.QueueOnly
	file := f.file
	if file == "" && !standalone {
		file = arvadosFile()
	}
	cfg, err := f.load(file)
	switch {
	case file == defaultArvadosFile && f.file == "" && errors.Is(err, fs.ErrNotExist):
		return nil, advice.Errorf("there is no %s", file).Fix(`name a file with -config, or run "%s serve --standalone" to do without Arvados`, f.program.Name)
	case err != nil:
		return nil, err
	case cfg.Cluster != nil && f.program.QueueOnly:
		return nil, advice.Errorf("%s: %s cannot run Arvados containers", file, f.program.Name).Fix("give it a file with no Arvados cluster")
	case cfg.Cluster != nil && (f.standby || cfg.Standalone.Remote || cfg.Standalone.RemoteListen != ""):
		return nil, advice.Errorf("%s: the file is for Arvados, whose dispatchers stand by and listen as that says", file).
			Fix("leave out --standby and --remote, which are for the built-in queue")
	case cfg.Cluster != nil && standalone:
		return nil, advice.Errorf("%s: the file is for Arvados", file).Fix("leave out --standalone, or give another file")
	case cfg.Cluster == nil && !standalone:
		return nil, advice.Errorf("%s: the file has neither Clusters nor Arvados", file).Fix("add one, or use --standalone for the built-in queue")
	}
	if !cfg.IsSet("Limits.PendingJobs") {
		cfg.Limits.PendingJobs = cmp.Or(f.program.PendingJobs, cfg.Limits.PendingJobs)
	}
	return cfg, nil
}

// forQueue loads the settings for work on the built-in queue's own files.
// While the other commands talk to a server, a flag must say which queue is meant.
func (f *flags) forQueue() (*config.Config, error) {
	if server := service.Variable(f.program.Name, "_SERVER"); os.Getenv(server) != "" && f.file == "" && f.stateDir == "" {
		return nil, advice.Errorf("%s names a server, and this command works only on a state directory", server).
			Fix("run it where that queue's directory is, with --state-dir DIR or -config FILE, or with the variable unset")
	}
	cfg, err := f.load(f.file)
	if err == nil && cfg.Cluster != nil {
		return nil, advice.Errorf("%s: the file is for Arvados", f.file).Fix("give the built-in queue's file, or none")
	}
	return cfg, err
}

// forClient loads the settings by which a command finds the service. With no
// flag that is the user's own built-in queue, served or not, unless there is no
// sign of one and this host has an Arvados file that the user can read.
func (f *flags) forClient() (*config.Config, error) {
	cfg, err := f.load(f.file)
	if f.file != "" || f.stateDir != "" || f.standalone || f.program.QueueOnly {
		return cfg, err
	}
	if err == nil {
		if _, held := address.Lookup(cfg.StateDir); held || standalone.Exists(cfg.StateDir) {
			return cfg, nil
		}
	}
	theirs, unreadable := f.load(arvadosFile())
	if os.Getenv("ARVADOS_CONFIG") == "" && (errors.Is(unreadable, fs.ErrNotExist) || errors.Is(unreadable, fs.ErrPermission)) {
		return cfg, err
	}
	return theirs, unreadable
}

func (f *flags) load(file string) (cfg *config.Config, err error) {
	if cfg = config.Default(); file != "" {
		if cfg, err = config.Load(file); err != nil {
			return nil, err
		}
	}
	for _, apply := range f.overrides {
		if err := apply(cfg); err != nil {
			return nil, err
		}
	}
	cfg.Standalone.Remote = cfg.Standalone.Remote || f.remote
	cfg.StateDir = cmp.Or(f.stateDir, cfg.StateDir)
	if cfg.StateDir, err = service.StateDir(cfg, f.program.Name); err != nil {
		return nil, err
	}
	return cfg, cfg.Validate()
}

// Package jobenv gives a task the environment that its submitter's own bsub
// would have given a job. [ForBsub] makes bsub's environment on the submit
// host, LSF and the site add to it on the node, and [ForTask] then takes out
// what was there only for the service's sake.
package jobenv

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// markVariable tells ForTask which variables came from the service. It holds a
// fingerprint of each with its value, so one that the node changes is not among them.
const markVariable = "LSF_DISPATCH_SERVICE_VARIABLES"

var (
	// ofLSF matches the variables that LSF and sites' hooks are known to read.
	ofLSF = lazy.Regexp(`^LS[BF]_`)
	// looksSecret matches names that are kept from LSF, which stores a job's
	// environment and shows it to administrators. The task gets them all the same.
	looksSecret = lazy.Regexp(`(?i)token|secret|passw|passphrase|credential|apikey|(^|_)(key|pass|pat)(_|$)|_(pwd|auth)$`)
	// holdsPassword matches a value with ://user:password@, which is kept from LSF too.
	holdsPassword = lazy.Regexp(`://[^\s/:]*:[^\s/]+@`)
	// steersBsub matches what would send a job to a cluster that the service
	// does not watch, or have bsub queue none, or several.
	steersBsub = lazy.Regexp(`^(LSF_(ENVDIR|SERVERDIR|BINDIR|LIBDIR|MASTER_LIST|SERVER_HOSTS)|EGO_.*|` +
		`BSUB_(CHK_RESREQ|BLOCK)|LSB_BSUB_ERR_RETRY|` + markVariable + `)$`)
	// ofTheJob matches what LSF sets for each job, perhaps to the value that the service has.
	ofTheJob = lazy.Regexp(`^(LS[BF]?_.*|__LSF_.*|HOSTNAME|(CUDA|NVIDIA|ROCR)_VISIBLE_DEVICES.*|GPU_DEVICE_ORDINAL)$`)
)

func nameOf(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return name
}

func namesOf(env []string) map[string]bool {
	names := make(map[string]bool, len(env))
	for _, pair := range env {
		names[nameOf(pair)] = true
	}
	return names
}

func fingerprint(pair string) string {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(pair)) // A hash cannot fail.
	return fmt.Sprintf("%08x", hash.Sum32())
}

// Get returns the last value that an environment gives to a name.
func Get(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// OfLSF returns the LSB_ and LSF_ variables of an environment.
func OfLSF(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return !ofLSF().MatchString(pair) })
}

// ForBsub returns the submitter's environment, less what must not reach bsub,
// with the service's variables where it has none.
func ForBsub(service, submitter []string) []string {
	env := slices.DeleteFunc(slices.Clone(submitter), func(pair string) bool {
		name := nameOf(pair)
		isSecret := looksSecret().MatchString(name) || holdsPassword().MatchString(pair)
		return steersBsub().MatchString(name) || isSecret && !ofLSF().MatchString(name)
	})
	given := namesOf(env)
	var marks []string
	for _, pair := range service {
		if name := nameOf(pair); !given[name] && name != markVariable {
			env, marks = append(env, pair), append(marks, fingerprint(pair))
		}
	}
	return append(env, markVariable+"=:"+strings.Join(marks, ":"))
}

// ForTask returns the submitter's environment with, on top, what was set for
// the job on its node. The last value of a name counts. A task whose submitter
// gave no environment gets the job's.
func ForTask(submitter, job []string) []string {
	env, given := slices.Clone(submitter), namesOf(submitter)
	mark := Get(job, markVariable)
	fingerprints := strings.Split(mark, ":")
	for _, pair := range job {
		var counts bool
		switch name := nameOf(pair); {
		case name == markVariable:
		case len(submitter) == 0, ofTheJob().MatchString(name):
			counts = true
		case mark != "":
			counts = !slices.Contains(fingerprints, fingerprint(pair))
		default:
			// The site kept bsub's environment from the job, so a PATH here is a
			// bare default, and does not build on the submitter's.
			counts = !given[name] || name == "TMPDIR"
		}
		if counts {
			env = append(env, pair)
		}
	}
	return env
}

package tes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/apptainer"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/storage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

const parametersField = "resources.backend_parameters"

// tagPrefix begins the tags that stand for backend parameters, which some
// engines cannot send.
const tagPrefix = "dispatch_"

// wishes is all that backend parameters can ask for.
type wishes struct {
	*task.Request
	*document.Rules
}

// parameters holds the backend parameters. Those for a field of the queue's are
// named as it is.
var parameters = map[string]func(w wishes, value string) error{
	"gpus":     func(w wishes, value string) error { return setNumber(&w.GPUs, value) },
	"priority": func(w wishes, value string) error { return setNumber(&w.Priority, value) },
	"retries":  func(w wishes, value string) error { return setNumber(&w.Retries, value) },
	"queue": func(w wishes, value string) error {
		w.Queue = value
		return nil
	},
	"time_limit": func(w wishes, value string) error {
		limit, err := units.ParseDuration(value)
		w.TimeLimit = task.SecondsOf(limit)
		return err
	},
	"pack": func(w wishes, value string) error {
		w.Pack = new(bool)
		return setTruth(w.Pack, value)
	},
	"lenient":               func(w wishes, value string) error { return setTruth(&w.Lenient, value) },
	"outputs_after_failure": func(w wishes, value string) error { return setTruth(&w.OutputsAfterFailure, value) },
}

func setTruth(truth *bool, value string) (err error) {
	if *truth, err = strconv.ParseBool(strings.TrimSpace(value)); err != nil {
		return fmt.Errorf("%.40q is neither true nor false", value)
	}
	return nil
}

func setNumber(n *int, value string) (err error) {
	if *n, err = strconv.Atoi(strings.TrimSpace(value)); err != nil {
		return fmt.Errorf("%.40q is not a whole number", value)
	}
	return nil
}

// keyEscapes keep the "=" between a tag's key and its value the first.
var keyEscapes = strings.NewReplacer("%", "%25", "=", "%3D")

// requestFor returns the queue's task for a TES task. Its command and image are
// the first executor's, for people to read. The rules are the site's, which the
// task may change.
func requestFor(t document.Task, rules document.Rules, allowedOptions ...string) (task.Request, error) {
	r := task.Request{Name: t.Name, Command: t.Executors[0].Command, Image: t.Executors[0].Image, CPUs: t.Resources.CPUCores}
	r.Preemptible = t.Resources.Preemptible
	for _, key := range slices.Sorted(maps.Keys(t.Tags)) {
		r.Tags = append(r.Tags, keyEscapes.Replace(key)+"="+t.Tags[key])
	}
	var err error
	if r.Memory, err = bytesOf("resources.ram_gb", t.Resources.RAMGB); err != nil {
		return r, err
	}
	if r.Scratch, err = bytesOf("resources.disk_gb", t.Resources.DiskGB); err != nil {
		return r, err
	}
	rules.Lenient = rules.Lenient || t.FromNextflow()
	stored := document.Stored{Task: t, Rules: rules}
	known := supported(allowedOptions)
	if err := known.applyTags(wishes{&r, &stored.Rules}, t.Tags); err != nil {
		return r, err
	}
	if stored.Warnings, err = known.applyParameters(wishes{&r, &stored.Rules}, t.Resources); err != nil {
		return r, err
	}
	stored.Warnings = append(stored.Warnings, known.ignoredTags(t.Tags)...)
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(stored); err != nil {
		return r, err
	}
	r.Document = encoded.Bytes()
	return r, renamed(r.Validate(), fieldFor)
}

// fieldFor returns what TES calls a field of the queue's.
func fieldFor(field string) string {
	switch {
	case parameters[field] != nil, lsfOptions[field] != nil:
		return document.Key(parametersField, field)
	case field == "cpus":
		return "resources.cpu_cores"
	case field == "command", field == "image", field == "env":
		return "executors[0]." + field
	case field == "document":
		return "body"
	}
	return field
}

// renamed returns err with the field that it blames, if any, named anew.
func renamed(err error, name func(string) string) error {
	if refusal, ok := errors.AsType[*task.Error](err); ok {
		return task.Errorf(refusal.Code, name(refusal.Field), "%s", refusal.Message)
	}
	return err
}

// bytesOf takes a gigabyte for 2^30 bytes, so that no task gets less than it meant.
func bytesOf(field string, gigabytes float64) (int64, error) {
	if most := task.MaxBytes / units.GiB; gigabytes < 0 || gigabytes > float64(most) {
		return 0, task.Errorf(task.Invalid, field, "must be from 0 to %d, not %v", most, gigabytes)
	}
	return int64(math.Ceil(gigabytes * float64(units.GiB))), nil
}

// applyTags reads the tags that stand for backend parameters.
func (p parameterSet) applyTags(w wishes, tags map[string]string) error {
	for _, name := range p.names() {
		if value := tags[tagPrefix+name]; value != "" {
			if err := p[name](w, value); err != nil {
				return task.Errorf(task.Invalid, document.Key("tags", tagPrefix+name), "%v", err)
			}
		}
	}
	return nil
}

// applyParameters removes from the resources the keys that are not supported,
// and returns a warning about them.
func (p parameterSet) applyParameters(w wishes, resources document.Resources) (warnings []string, err error) {
	supported := "the supported keys are " + strings.Join(p.names(), ", ")
	var ignored []string
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(resources.BackendParameters)) {
		field, name, value := document.Key(parametersField, key), strings.ToLower(key), resources.BackendParameters[key]
		switch set := p[name]; {
		case set == nil && resources.BackendParametersStrict:
			return nil, task.Errorf(task.Invalid, field, "is not supported, and backend_parameters_strict is set; %s", notAllowed(key)+supported)
		case set == nil:
			ignored = append(ignored, key)
			delete(resources.BackendParameters, key)
		case seen[name]:
			return nil, task.Errorf(task.Invalid, field, "is given twice; keys ignore case")
		case value != "":
			seen[name] = true
			if err := set(w, value); err != nil {
				return nil, task.Errorf(task.Invalid, field, "%v", err)
			}
		}
	}
	if ignored != nil {
		warnings = []string{fmt.Sprintf("Ignored the backend parameters %.100q; %s.", ignored[:min(len(ignored), 20)], notAllowed(ignored...)+supported)}
	}
	return warnings, nil
}

// checkLocations refuses what no compute node could fetch or deliver. The
// executor looks again, since links can change.
func checkLocations(t document.Task, allowed []string, buckets storage.S3) error {
	files := storage.New(allowed)
	defer files.Close()
	blame := func(list string, i int, field string, err error) error {
		return task.Errorf(task.Invalid, document.Key(document.Item(list, i), field), "%v", err)
	}
	for i, e := range t.Executors {
		_, err := apptainer.Source(e.Image)
		if apptainer.IsLocal(e.Image) {
			_, err = files.Locate(e.Image)
		}
		if err != nil {
			return blame("executors", i, "image", err)
		}
	}
	for i, in := range t.Inputs {
		var err error
		switch {
		case in.Inline():
		case storage.IsS3(in.URL):
			_, err = buckets.Locate(in.URL)
		case !storage.IsHTTP(in.URL):
			_, err = files.Locate(in.URL)
		case in.Type == document.Directory:
			err = errors.New("HTTP cannot fetch a DIRECTORY")
		default:
			_, err = storage.ParseHTTP(in.URL)
		}
		if err != nil {
			return blame("inputs", i, "url", err)
		}
	}
	for i, out := range t.Outputs {
		var err error
		if storage.IsS3(out.URL) {
			_, err = buckets.Locate(out.URL)
		} else {
			_, err = files.Locate(out.URL)
		}
		if err != nil {
			return blame("outputs", i, "url", err)
		}
	}
	return nil
}

package lsf_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

func addSamples(f *testing.F) {
	samples, err := loadSamples()
	if err != nil {
		f.Fatal(err)
	}
	for _, s := range samples {
		f.Add(s.Stdout, s.Stderr, uint8(s.reply().exit))
	}
}

// inPieces returns a back end whose commands write stdout n bytes at a time.
func inPieces(stdout []byte, n int) *lsf.Backend {
	return mustNew(lsf.Options{Settings: named, User: "svc", Env: []string{},
		Runner: func(_ context.Context, _, _ []string, _ io.Reader, w, _ io.Writer) (int, error) {
			for piece := range slices.Chunk(stdout, n) {
				if _, err := w.Write(piece); err != nil {
					return 0, err
				}
			}
			return 0, nil
		}})
}

// FuzzListing compares our reading with encoding/json's, and with our own when
// the output comes in other pieces.
func FuzzListing(f *testing.F) {
	addSamples(f)
	f.Fuzz(func(t *testing.T, stdout, _ string, piece uint8) {
		jobs, err := always(reply{stdout: stdout}).backend(named).List(ctx)
		again, errAgain := inPieces([]byte(stdout), int(piece)+1).List(ctx)
		if (err == nil) != (errAgain == nil) || !reflect.DeepEqual(jobs, again) {
			t.Fatalf("whole: %v, %v; in pieces: %v, %v", jobs, err, again, errAgain)
		}
		var document map[string]json.RawMessage
		var records []map[string]string
		if err != nil || json.Unmarshal([]byte(stdout), &document) != nil || json.Unmarshal(document["RECORDS"], &records) != nil {
			return
		}
		records = slices.DeleteFunc(records, func(r map[string]string) bool { return r["ERROR"] != "" || r["USER"] != "" && r["USER"] != "svc" })
		if len(jobs) != len(records) {
			t.Fatalf("read %d jobs of %d", len(jobs), len(records))
		}
		for i, r := range records {
			if string([]rune(jobs[i].Container)) != r["JOB_NAME"] || jobs[i].Alive() == (r["STAT"] == "DONE" || r["STAT"] == "EXIT") {
				t.Fatalf("read %v as %+v", r, jobs[i])
			}
		}
	})
}

// FuzzReplies gives every command the same output.
func FuzzReplies(f *testing.F) {
	addSamples(f)
	f.Add(wideHosts+longHosts+gpuHosts, "", uint8(0))
	f.Fuzz(func(t *testing.T, stdout, stderr string, exit uint8) {
		b := always(reply{stdout: stdout, stderr: stderr, exit: int(exit)}).backend(lsf.Settings{MemoryPerSlot: lsf.PerSlotAuto})
		id, err := b.Submit(ctx, submission(full))
		if e, ok := errors.AsType[*dispatch.SubmitError](err); ok && (e.Text == "" || e.Help == "") || !ok && strings.Trim(id, "0") == "" {
			t.Errorf("Submit returned %q, %#v", id, err)
		}
		if results := b.Kill(ctx, withIDs("481401", "2"), false); len(results) != 2 {
			t.Errorf("Kill returned %v", results)
		}
		if jobs, _ := b.Inspect(ctx, withIDs("1")); len(jobs) > 1 {
			t.Errorf("Inspect returned %v", jobs)
		}
		hosts, err := b.Hosts(ctx)
		if (err == nil) == (len(hosts) == 0) || slices.ContainsFunc(hosts, func(h dispatch.Size) bool { return h.CPUs == 0 || h.Memory == 0 }) {
			t.Errorf("Hosts returned %v, %v", hosts, err)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add("select[mem>%M] rusage[mem=%MMB:tmp=%T] %%J 1%", "node-1")
	f.Add("%J", "a']")
	f.Fuzz(func(t *testing.T, text, host string) {
		s := submission(full)
		s.Avoid = []string{host}
		escaped := strings.ReplaceAll(text, "%", "%%")
		argv, _, err := lsf.Render(ctx, lsf.Options{Settings: lsf.Settings{Template: []string{"-R", text, "-P", escaped}}}, s)
		if err != nil && !errors.As(err, new(*lsf.TemplateError)) || err == nil && (len(argv) != 5 || argv[4] != text) {
			t.Fatalf("rendered %q, %v", argv, err)
		}
	})
}

func FuzzScript(f *testing.F) {
	f.Add("it's\n#BSUB -K\n$(id)")
	f.Fuzz(func(t *testing.T, word string) {
		_, script, err := lsf.Render(ctx, lsf.Options{}, submission(dispatch.Spec{Command: []string{"printf", "%s", word}}))
		if err != nil {
			t.Skip(err)
		}
		sh := exec.Command("/bin/sh")
		sh.Stdin = strings.NewReader(script)
		if out, err := sh.Output(); err != nil || string(out) != word || strings.Contains(script, "BSUB") {
			t.Fatalf("script %q printed %q, %v", script, out, err)
		}
	})
}

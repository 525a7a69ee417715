package arvados

import (
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

func FuzzDemand(f *testing.F) {
	f.Add(`{"container_image":"fa3c1a9cb6783f85f2ecda037e07b8c3+1261","mounts":{"/t":{"kind":"tmp","capacity":9}},
		"runtime_constraints":{"ram":1,"vcpus":2,"gpu":{"stack":"cuda","device_count":1,"hardware_target":["8.0"]}},
		"scheduling_parameters":{"max_run_time":9223372036854775807}}`)
	cluster := testCluster()
	cluster.Containers.LocalKeepBlobBuffersPerVCPU = 1
	cluster.InstanceTypes = map[string]config.InstanceType{"n": {VCPUs: 4, RAM: 8 << 30}}
	u, err := New(Options{Cluster: cluster})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, record string) {
		var d demand
		if json.Unmarshal([]byte(record), &d) != nil {
			return
		}
		s := u.spec(d)
		if s.CPUs < 0 || s.Memory < 0 || s.Scratch < 0 || s.GPUs < 0 || s.RunTime < 0 || s.Fits && s.Memory > 8<<30 || s.Fits != (s.Unrunnable == "") {
			t.Fatalf("%+v", s)
		}
	})
}

func FuzzStatus(f *testing.F) {
	f.Add(`{"warning":"w","site":{"job":17}}`, "Busy.", true)
	f.Fuzz(func(t *testing.T, text, sentence string, needsPerson bool) {
		s := parseStatus(text)
		s.clearNote()
		for _, key := range noteKeys {
			if s.text(key) == "" {
				delete(s, key)
			}
		}
		before := jsonText(s)
		s.setNote(dispatch.Explanation{Sentence: sentence, NeedsPerson: needsPerson})
		s = parseStatus(jsonText(s))
		if s.clearNote(); jsonText(s) != before {
			t.Fatalf("a note turned %s into %s", before, jsonText(s))
		}
	})
}

// FuzzReply checks that no reply, repeated for ever, hangs a call or yields a
// container that is not the cluster's.
func FuzzReply(f *testing.F) {
	f.Add(`{"limit":1,"items":[{"uuid":"zzzzz-dz642-000000000000001","state":"Running","modified_at":"2026-12-25T06:02:21.223139000Z"}]}`)
	f.Add(`{"uuid":"zzzzz-dz642-000000000000001","state":"Locked","status":200,"items":[]}`)
	f.Fuzz(func(t *testing.T, body string) {
		synctest.Test(t, func(t *testing.T) {
			u, err := New(Options{Cluster: testCluster(), Transport: canned{200, body}})
			if err != nil {
				t.Fatal(err)
			}
			u.self.Store(new("zzzzz-gj3su-000000000000000"))
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			u.matters(parseEvent([]byte(body)))
			for _, all := range []bool{true, false} {
				containers, _ := u.Changes(ctx, all)
				if locked, err := u.Lock(ctx, dispatch.Container{ID: "zzzzz-dz642-000000000000001"}); err == nil {
					containers = append(containers, locked)
				}
				for _, c := range containers {
					if !u.Owns(c.ID) || c.State == "" {
						t.Fatalf("%+v", c)
					}
				}
			}
		})
	})
}

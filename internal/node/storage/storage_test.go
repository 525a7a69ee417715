package storage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestLocate(c *check.C) {
	top, err := filepath.EvalSymlinks(c.MkDir())
	c.Assert(err, check.IsNil)
	for _, dir := range []string{"a", "b", "ab"} {
		c.Assert(os.Mkdir(top+"/"+dir, 0o700), check.IsNil)
	}
	for link, target := range map[string]string{"alias": "b", "a/across": top + "/b", "a/out": "../ab", "a/loop": "loop"} {
		c.Assert(os.Symlink(target, top+"/"+link), check.IsNil)
	}
	s := New([]string{top + "/a", top + "/alias"})
	defer s.Close()
	for location, want := range map[string]string{
		"TOP/a": "TOP/a", "TOP/a/new/x%20y": "TOP/a/new/x%20y", "TOP/alias/x": "TOP/b/x", "TOP/a/across/x": "TOP/b/x",
		"file://TOP/a/x%20y": "TOP/a/x y", "FILE:TOP/a/50%#?": `TOP/a/50%#\?`, "file://localhostTOP/b/": "TOP/b",
		"TOP/ab/x": ".*outside the allowed.*", "TOP/a/out/new/x": ".*outside the allowed.*", "TOP/a/../ab": ".*outside the allowed.*",
		"TOP/a/loop": "cannot follow.*", "gs://b/x": `the scheme "gs" is not supported.*`, "file://TOP/a/%00": ".*neither.*",
	} {
		place, err := s.Locate(strings.Replace(location, "TOP", top, 1))
		got := fmt.Sprint(err)
		if err == nil {
			got = place.Path()
		}
		c.Check(strings.Replace(got, top, "TOP", 1), check.Matches, want, check.Commentf("%s", location))
	}
	_, err = New(nil).Locate(top)
	c.Check(err, check.ErrorMatches, ".*Standalone.TES.AllowedDirectories")

	late, err := s.Locate(top + "/a/late/x")
	c.Assert(errors.Join(err, os.Symlink("../ab", top+"/a/late")), check.IsNil)
	_, err = late.Create(0o600)
	c.Check(err, check.ErrorMatches, ".*escapes.*")
}

func (*Suite) TestDownload(c *check.C) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch n := calls.Add(1); {
		case r.URL.Path != "/file":
			http.NotFound(w, r)
		case n == 1: // Cut short.
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "the first part")
		default:
			w.Header().Set("Content-Encoding", "gzip")
			fmt.Fprint(w, "as sent")
		}
	}))
	defer server.Close()
	root, err := os.OpenRoot(c.MkDir())
	c.Assert(err, check.IsNil)
	defer func() { _ = root.Close() }()

	c.Check(Download(context.Background(), Place{root, "a/b"}, server.URL+"/file"), check.IsNil)
	data, _ := root.ReadFile("a/b")
	c.Check(string(data), check.Equals, "as sent")
	err = Download(context.Background(), Place{root, "c"}, "http://user:secret@"+server.Listener.Addr().String()+"/none?key=secret")
	c.Check(err, check.ErrorMatches, "cannot fetch "+server.URL+"/none: the server answered 404 Not Found")
	c.Check(calls.Load(), check.Equals, int32(3))
}

// FuzzJoin checks that the URL of a delivered file names that file.
func FuzzJoin(f *testing.F) {
	f.Add("a b/50%25?#\xff")
	f.Fuzz(func(t *testing.T, name string) {
		for _, dir := range []string{"/d", "file:///d/"} {
			if got, err := Path(Join(dir, name)); !strings.Contains(name, "\x00") && got != filepath.Join("/d", name) {
				t.Fatalf("%q in %s is at %q, %v", name, dir, got, err)
			}
		}
	})
}

// A link outside a store could stand in for what another task is about to mount.
func (*Suite) TestSwapDuringDeliveryMovesNothingOutOfAStore(c *check.C) {
	top := c.MkDir()
	s := New([]string{top}, top+"/w")
	defer s.Close()
	delivery := s.Deliver()
	defer delivery.Discard()
	draft, err := delivery.Draft(top + "/w/store/sub/out")
	c.Assert(err, check.IsNil)
	c.Assert(draft.Mkdir(), check.IsNil)

	// A task that has the store leads "sub" to a place that it could not change.
	hidden := filepath.Base(draft.(fileDraft).Name)
	c.Assert(errors.Join(os.RemoveAll(top+"/w/store/sub"), os.Symlink("..", top+"/w/store/sub"), os.Mkdir(top+"/w/"+hidden, 0o700)), check.IsNil)
	c.Check(delivery.Commit(context.Background()), check.ErrorMatches, ".*escapes.*")
	_, err = os.Lstat(top + "/w/out")
	c.Check(os.IsNotExist(err), check.Equals, true)
}

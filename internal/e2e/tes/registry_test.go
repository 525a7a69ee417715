//go:build tes

package tes_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
	"sync/atomic"

	"gopkg.in/check.v1"
)

// registry serves one image, made of Debian's static busybox, on loopback.
type registry struct {
	*httptest.Server
	image string
	// pulls counts the downloads of its layer.
	pulls atomic.Int32
}

func newRegistry(c *check.C) *registry {
	layer := busyboxLayer(c)
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "config": {"Env": ["FROM_IMAGE=yes"], "WorkingDir": "/opt/tool"}, "rootfs": {"type": "layers", "diff_ids": [%q]}}`, runtime.GOARCH, digest(layer))
	const kind = "application/vnd.oci.image."
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": {"mediaType": %q, "digest": %q, "size": %d}, "layers": [{"mediaType": %q, "digest": %q, "size": %d}]}`,
		kind+"manifest.v1+json", kind+"config.v1+json", digest(config), len(config), kind+"layer.v1.tar", digest(layer), len(layer))
	content := map[string][]byte{"v2": {}, "1": manifest, digest(manifest): manifest, digest(config): config, digest(layer): layer}

	r := &registry{}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		name := path.Base(request.URL.Path)
		data, ok := content[name]
		if !ok {
			http.Error(w, `{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}`, http.StatusNotFound)
			return
		} else if name == digest(layer) && request.Method == http.MethodGet {
			r.pulls.Add(1)
		}
		w.Header().Set("Content-Type", kind+"manifest.v1+json")
		w.Header().Set("Content-Length", fmt.Sprint(len(data)))
		w.Header().Set("Docker-Content-Digest", digest(data))
		_, _ = w.Write(data)
	}))
	r.image = r.Listener.Addr().String() + "/busybox:1"
	return r
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func busyboxLayer(c *check.C) []byte {
	program, err := os.ReadFile("/bin/busybox")
	c.Assert(err, check.IsNil)
	applets, err := exec.Command("/bin/busybox", "--list").Output()
	c.Assert(err, check.IsNil)

	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, file := range [][2]string{
		{"bin/"}, {"opt/"}, {"opt/tool/"}, {"opt/tool/own", "the image's\n"},
		{"bin/busybox", string(program)}, {"bin/bash", "#!/bin/sh\nexec sh \"$@\"\n"}, // Cromwell asks for bash.
	} {
		c.Assert(w.WriteHeader(&tar.Header{Name: file[0], Mode: 0o755, Size: int64(len(file[1]))}), check.IsNil)
		_, err := w.Write([]byte(file[1]))
		c.Assert(err, check.IsNil)
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			c.Assert(w.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}), check.IsNil)
		}
	}
	c.Assert(w.Close(), check.IsNil)
	return layer.Bytes()
}

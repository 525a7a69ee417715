//go:build tes

package tes_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// bucket is the bucket "lab" of a real server.
type bucket struct {
	*minio.Client
	c *check.C
}

func (s *RealSuite) startMinIO(c *check.C, address string) bucket {
	s.start(c, fmt.Sprintf("MINIO_ROOT_USER=%s MINIO_ROOT_PASSWORD=%s MINIO_UPDATE=off MINIO_BROWSER=off exec minio server --address %s objects >minio.log 2>&1", keyID, secretKey, address))
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(keyID, secretKey, ""), MaxRetries: 1})
	c.Assert(err, check.IsNil)
	eventually(c, "MinIO makes a bucket", func() bool { return client.MakeBucket(context.Background(), "lab", minio.MakeBucketOptions{}) == nil })
	return bucket{client, c}
}

func (b bucket) put(key, content string) {
	_, err := b.PutObject(context.Background(), "lab", key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	b.c.Assert(err, check.IsNil)
}

// below returns the objects whose keys begin with prefix, each as [summary] has it.
func (b bucket) below(prefix string) map[string]string {
	found := map[string]string{}
	for listed := range b.ListObjectsIter(context.Background(), "lab", minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		b.c.Assert(listed.Err, check.IsNil)
		object, err := b.GetObject(context.Background(), "lab", listed.Key, minio.GetObjectOptions{})
		b.c.Assert(err, check.IsNil)
		data, err := io.ReadAll(object)
		b.c.Assert(err, check.IsNil)
		found[strings.TrimPrefix(listed.Key, prefix)] = summary(string(data))
	}
	return found
}

// summary returns a short text itself, and the checksum of a long one.
func summary(text string) string {
	if len(text) < 100 {
		return text
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
}

// unreliable passes requests on to a server, but spoils the first of each kind
// for a key that ends in "large".
func unreliable(address string) *httptest.Server {
	var seen sync.Map
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind := fmt.Sprint(r.Method, r.URL.Path, r.URL.Query().Has("uploads"))
		switch _, again := seen.LoadOrStore(kind, true); {
		case again || !strings.HasSuffix(r.URL.Path, "large"):
			proxy.ServeHTTP(w, r)
		case r.URL.Query().Has("uploads"):
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Method == http.MethodPut: // One byte is damaged on the way.
			_, _ = r.Body.Read(make([]byte, 1))
			r.Body = io.NopCloser(io.MultiReader(strings.NewReader("!"), r.Body))
			proxy.ServeHTTP(w, r)
		default: // The server does its part, and half of its answer is lost.
			answer := httptest.NewRecorder()
			proxy.ServeHTTP(answer, r)
			maps.Copy(w.Header(), answer.Header())
			_, _ = w.Write(answer.Body.Bytes()[:answer.Body.Len()/2])
			panic(http.ErrAbortHandler)
		}
	}))
}

func (s *RealSuite) TestS3(c *check.C) {
	address := freeAddress(c)
	proxy := unreliable(address)
	defer proxy.Close()
	s.begin(c, fmt.Sprintf("S3: {AllowedBuckets: [lab/in, lab/out, absent], Endpoint: %q}", proxy.URL))
	lab := s.startMinIO(c, address)
	large := make([]byte, 40<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for key, content := range map[string]string{
		"in/large": string(large), "in/dir/a b%20+é": "odd", "in/dir/sub/empty": "", "in/dir/marked/": "", "in/dirty": "beside", "private": "private",
	} {
		lab.put(key, content)
	}

	whole := s.create(c, document.Task{
		Inputs:    []document.Input{{Path: "/in/large", URL: "s3://lab/in/large", Type: document.File}, {Path: "/in/dir", URL: "s3://lab/in/dir"}},
		Executors: []document.Executor{shell(s.image, "test -d /in/dir/marked && cp -r /in/* /out && cat /in/dir/a* >/out/x.txt")},
		Outputs: []document.Output{
			{Path: "/out/large", URL: "s3://lab/out/whole/large"}, {Path: "/out/dir", URL: "s3://lab/out/whole/dir/"},
			{Path: "/out/*.txt", PathPrefix: "/out", URL: "s3://lab/out/whole"}, {Path: "/out/x.txt", URL: s.data + "/x"},
		},
	})
	partial := s.create(c, document.Task{
		Executors: []document.Executor{shell(s.image, "echo a >/out/a")},
		Outputs:   []document.Output{{Path: "/out/a", URL: "s3://lab/out/partial/a"}, {Path: "/out/a", URL: s.data + "/partial"}, {Path: "/out/a", URL: "s3://absent/a"}},
	})
	missing := s.create(c, document.Task{Inputs: []document.Input{{Path: "/in", URL: "s3://lab/in/none"}}, Executors: []document.Executor{shell(s.image, "true")}})
	write(c, s.home, ".aws/credentials", "[other]\naws_secret_access_key = "+secretKey+"\n")
	looking := s.create(c, document.Task{Executors: []document.Executor{shell(s.image,
		"{ env; cat /proc/*/environ /proc/*/cmdline ~/.aws/* /proc/*/root"+s.home+"/.aws/*; } >/out/seen 2>&1; true")},
		Outputs: []document.Output{{Path: "/out/seen", URL: s.data + "/seen"}},
	})
	c.Check(call(c, "POST", s.url+"/v1/tasks", token, `{"inputs": [{"path": "/in", "url": "s3://lab/private"}], "executors": [{"image": "`+s.image+`", "command": ["true"]}]}`, nil),
		check.Equals, http.StatusBadRequest)

	s.await(c, whole, "COMPLETE")
	c.Check(lab.below("out/whole/"), check.DeepEquals, map[string]string{
		"large": summary(string(large)), "dir/a b%20+é": "odd", "dir/sub/empty": "", "x.txt": "odd",
	})
	c.Check(s.await(c, partial, "SYSTEM_ERROR").Logs[0].SystemLogs[0], check.Matches, `.*outputs\[2\].*NoSuchBucket.*`)
	c.Check(lab.below("out/partial"), check.HasLen, 0)
	c.Check(visible(c, s.data), check.Not(check.Matches), ".*partial.*")
	for upload := range lab.ListIncompleteUploads(context.Background(), "lab", "out/partial/a", true) {
		c.Errorf("left unfinished: %+v", upload)
	}
	c.Check(s.await(c, missing, "SYSTEM_ERROR").Logs[0].SystemLogs[0], check.Matches, ".*cannot fetch s3://lab/in/none: there is no such object.*")
	s.await(c, looking, "COMPLETE")
	c.Check(read(s.data, "seen"), check.Matches, "(?s).*FROM_IMAGE.*")
	c.Check(s.sh(c, fmt.Sprintf("grep -rlF -e %s -e %s service.log .local %s || true", keyID, secretKey, s.data)), check.Equals, "")
}

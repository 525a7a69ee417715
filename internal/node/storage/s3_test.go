package storage

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"gopkg.in/check.v1"
)

// S3Suite has a server that misbehaves. make test-tes has a real one.
type S3Suite struct {
	storage          *Storage
	root             *os.Root
	server, metadata *httptest.Server
	handler          http.HandlerFunc
	lookUps          atomic.Int32
	environ          []string
}

var _ = check.Suite(&S3Suite{})

func (s *S3Suite) SetUpTest(c *check.C) {
	s.lookUps.Store(0)
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handler(w, r) }))
	s.metadata = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.lookUps.Add(1); strings.HasSuffix(r.URL.Path, "/role") {
			fmt.Fprint(w, `{"Code": "Success", "AccessKeyId": "role-id", "SecretAccessKey": "role-secret", "Expiration": "2999-01-01T00:00:00Z"}`)
		} else {
			fmt.Fprint(w, "role")
		}
	}))
	s.environ = os.Environ()
	setEnviron(c, "HOME="+c.MkDir(), "AWS_ACCESS_KEY_ID=dummy-id", "AWS_SECRET_ACCESS_KEY=dummy-secret", "AWS_EC2_METADATA_SERVICE_ENDPOINT="+s.metadata.URL)
	s.storage = New(nil)
	s.storage.S3 = S3{AllowedBuckets: []string{"open", "part/of/"}, Endpoint: s.server.URL, Region: "test"}
	var err error
	s.root, err = os.OpenRoot(c.MkDir())
	c.Assert(err, check.IsNil)
}

func (s *S3Suite) TearDownTest(c *check.C) {
	s.storage.Close()
	s.server.Close()
	s.metadata.Close()
	setEnviron(c, s.environ...)
	c.Check(s.root.Close(), check.IsNil)
}

func setEnviron(c *check.C, pairs ...string) {
	os.Clearenv()
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		c.Assert(os.Setenv(name, value), check.IsNil)
	}
}

func (s *S3Suite) fetch(location string, kind Kind) (string, error) {
	_, err := s.storage.FetchS3(context.Background(), Place{s.root, "in/put"}, location, kind)
	data, _ := s.root.ReadFile("in/put")
	return string(data), err
}

func serveObject(w http.ResponseWriter, r *http.Request, content string) {
	w.Header().Set("ETag", `"`+content+`"`)
	http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(content))
}

func (s *S3Suite) TestLocate(c *check.C) {
	const outside, malformed = ".*outside the allowed buckets.*", "it must be s3://BUCKET/KEY.*"
	for location, want := range map[string]string{
		"s3://open": "open:", "S3://open/a%20b?c/": `open:a%20b\?c`, "s3://part/of/x": "part:of/x", "s3://part/of": "part:of",
		"s3://opener/x": outside, "s3://part/offer": outside, "s3://part": outside,
		"s3://part/of/../x": malformed, `s3://part/of/..\x`: malformed, "s3://open/../part/x": malformed, "s3://open//x": malformed,
		"s3:open/x": malformed, "s3://": malformed, "s3://open/\xff": malformed, "s3://open/" + strings.Repeat("k", maxKey+1): malformed,
		"s3://id:secret@open/x": "an s3:// URL has only a bucket and a key; the endpoint and the credentials are the site's",
	} {
		o, err := s.storage.S3.Locate(location)
		got := o.Bucket + ":" + o.Key
		if err != nil {
			got = err.Error()
		}
		c.Check(got, check.Matches, want, check.Commentf("%s", location))
	}
	_, err := S3{}.Locate("s3://open/x")
	c.Check(err, check.ErrorMatches, ".*Standalone.TES.S3.AllowedBuckets")
	c.Check(Join("s3://open/", "a b%"), check.Equals, "s3://open/a b%")
}

func (s *S3Suite) TestABrokenTransferGoesOnWithTheSameVersion(c *check.C) {
	for later, want := range map[string]string{"0123456789": "<nil>", "9876543210": ".*PreconditionFailed.*"} {
		var ranges []string
		s.handler = func(w http.ResponseWriter, r *http.Request) {
			if ranges = append(ranges, r.Header.Get("Range")); len(ranges) > 1 {
				serveObject(w, r, later)
				return
			}
			w.Header().Set("ETag", `"0123456789"`)
			w.Header().Set("Last-Modified", time.Unix(1e9, 0).UTC().Format(http.TimeFormat))
			w.Header().Set("Content-Length", "10")
			fmt.Fprint(w, "0123")
		}
		got, err := s.fetch("s3://open/x", File)
		c.Check(fmt.Sprint(err), check.Matches, want)
		c.Check(err != nil || got == later, check.Equals, true, check.Commentf("%s", got))
		c.Check(ranges, check.DeepEquals, []string{"", "bytes=4-"})
	}
}

func (s *S3Suite) TestAListedKeyStaysInItsDirectory(c *check.C) {
	for _, key := range []string{"dir/../beside", "other/x", "dir//x"} {
		s.handler = func(w http.ResponseWriter, r *http.Request) {
			c.Check(r.URL.Query().Get("prefix"), check.Equals, "dir/")
			fmt.Fprintf(w, "<ListBucketResult><Contents><Key>%s</Key></Contents></ListBucketResult>", key)
		}
		_, err := s.fetch("s3://open/dir", Directory)
		c.Check(err, check.ErrorMatches, "cannot fetch s3://open/dir: the key .* cannot be a file in it")
	}
}

func (s *S3Suite) TestARefusalIsFinalAndQuotesNoCredential(c *check.C) {
	calls := 0
	s.handler = func(w http.ResponseWriter, _ *http.Request) {
		calls++
		http.Error(w, "<Error><Code>AccessDenied</Code><Message>Not dummy-id with dummy-secret</Message></Error>", http.StatusForbidden)
	}
	_, err := s.fetch("s3://open/x", Either)
	c.Check(err, check.ErrorMatches, `cannot fetch s3://open/x: the server answered AccessDenied: Not \[hidden\] with \[hidden\]`)
	c.Check(calls, check.Equals, 1)
}

func (s *S3Suite) TestMetadataIsAskedOnlyIfASettingSaysSo(c *check.C) {
	setEnviron(c, "HOME="+c.MkDir(), "AWS_EC2_METADATA_SERVICE_ENDPOINT="+s.metadata.URL)
	s.handler = func(w http.ResponseWriter, r *http.Request) {
		serveObject(w, r, fmt.Sprint(strings.Contains(r.Header.Get("Authorization"), "role-id")))
	}
	for _, role := range []bool{false, true} {
		s.storage.S3.InstanceRole, s.storage.client = role, nil
		signed, err := s.fetch("s3://open/x", File)
		c.Check([]any{signed, s.lookUps.Load() > 0, err}, check.DeepEquals, []any{fmt.Sprint(role), role, nil})
	}
}

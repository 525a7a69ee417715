package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	s3Prefix        = "s3://"
	defaultEndpoint = "https://s3.amazonaws.com"
	maxKey          = 1024
	// s3Tries, with the pauses between them, outlast an outage of about a minute.
	s3Tries = 12
)

// S3 is the site's settings for object storage.
type S3 struct {
	// AllowedBuckets holds items of the form BUCKET or BUCKET/PREFIX.
	AllowedBuckets []string
	// Endpoint is a URL. It defaults to Amazon's.
	Endpoint, Region string
	// InstanceRole lets a node with no other credentials ask its cloud's
	// metadata service for some.
	InstanceRole bool
}

// IsS3 reports whether a location is for [S3.Locate].
func IsS3(location string) bool { return strings.EqualFold(scheme().FindString(location), "s3:") }

// Object names an object, or a directory: all objects whose keys go on with a slash.
type Object struct{ Bucket, Key string }

func (o Object) String() string { return s3Prefix + strings.TrimSuffix(o.Bucket+"/"+o.Key, "/") }

// below returns what the keys in the directory begin with.
func (o Object) below() string { return strings.TrimPrefix(o.Key+"/", "/") }

// Locate returns the object at a URL, if it is allowed. As for Amazon's tools,
// the key is taken as it is written, with no decoding.
func (s S3) Locate(location string) (Object, error) {
	name, ok := strings.CutPrefix(location[len("s3:"):], "//")
	name = strings.TrimSuffix(name, "/")
	bucket, key, _ := strings.Cut(name, "/")
	switch {
	case len(s.AllowedBuckets) == 0:
		return Object{}, errors.New("no bucket is allowed; the service's settings must list some in Standalone.TES.S3.AllowedBuckets")
	case strings.ContainsAny(bucket, ":@?"): // It may hold a secret, so it is not quoted.
		return Object{}, errors.New("an s3:// URL has only a bucket and a key; the endpoint and the credentials are the site's")
	case !ok || !isPlainKey(name) || len(key) > maxKey:
		return Object{}, fmt.Errorf(`it must be s3://BUCKET/KEY, with a key of at most %d bytes of UTF-8 in which no name is empty, "." or ".."`, maxKey)
	}
	for _, allowed := range s.AllowedBuckets {
		if Within(name, strings.TrimSuffix(allowed, "/")) {
			return Object{bucket, key}, nil
		}
	}
	return Object{}, fmt.Errorf("%.200q lies outside the allowed buckets (%s)", s3Prefix+name, strings.Join(s.AllowedBuckets, ", "))
}

// isPlainKey reports whether a key means the same to servers that tidy paths,
// some of which take a backslash for a slash.
func isPlainKey(key string) bool {
	return key != "." && fs.ValidPath(strings.ReplaceAll(key, `\`, "/")) && !strings.Contains(key, "\x00")
}

// s3Client talks to the endpoint with this node's credentials.
type s3Client struct {
	*minio.Core
	credentials *credentials.Credentials
	transport   *http.Transport
}

// connect sends nothing yet.
func (s S3) connect() (*s3Client, error) {
	endpoint, err := ParseHTTP(cmp.Or(s.Endpoint, defaultEndpoint))
	if err != nil {
		return nil, fmt.Errorf("cannot use Standalone.TES.S3.Endpoint: %w", err)
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn}, nil
	}
	sources := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if s.InstanceRole {
		sources = append(sources, &credentials.IAM{Endpoint: os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")})
	}
	c := &s3Client{credentials: credentials.NewChainCredentials(sources), transport: transport}
	c.Core, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds: c.credentials, Secure: secure, Transport: transport, Region: cmp.Or(s.Region, os.Getenv("AWS_REGION")),
		MaxRetries: 1, // The library would not retry a body that is cut short, so we do it all.
	})
	return c, err
}

// impatientConn fails once nothing has passed either way for stallLimit.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(data []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallLimit)) // If it is closed, the read says so.
	return c.Conn.Read(data)
}

func (c impatientConn) Write(data []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallLimit))
	return c.Conn.Write(data)
}

// retry repeats a step after trouble that may pass.
func retry(ctx context.Context, step func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := step()
		if err != nil && !mayPass(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxTries(s3Tries), backoff.WithMaxElapsedTime(0))
	return err
}

func mayPass(err error) bool {
	if _, ownDisk := errors.AsType[*fs.PathError](err); ownDisk {
		return false
	}
	refusal, answered := errors.AsType[minio.ErrorResponse](err)
	if !answered {
		return true
	}
	switch refusal.Code {
	case "RequestTimeout", "BadDigest", "IncompleteBody", "InternalError", "SlowDown":
		return true
	}
	return statusMayPass(refusal.StatusCode)
}

// explain words an error for a task's log, with no credential that the server
// may have quoted.
func (c *s3Client) explain(err error) error {
	words := err.Error()
	if failed, ok := errors.AsType[*url.Error](err); ok {
		words = failed.Err.Error()
	}
	own, _ := c.credentials.GetWithContext(c.CredContext()) // With none, there is none to hide.
	if refusal, ok := errors.AsType[minio.ErrorResponse](err); ok {
		words = fmt.Sprintf("the server answered %s: %s", refusal.Code, refusal.Message)
		if refusal.StatusCode == http.StatusForbidden && own.AccessKeyID == "" {
			words += " (this node has no credentials in AWS_ACCESS_KEY_ID or ~/.aws/credentials)"
		}
	}
	for _, secret := range []string{own.SessionToken, own.SecretAccessKey, own.AccessKeyID} {
		if secret != "" {
			words = strings.ReplaceAll(words, secret, "[hidden]")
		}
	}
	return fmt.Errorf("%.500s", words)
}

// object locates a URL, and returns the client for it.
func (s *Storage) object(location string) (Object, *s3Client, error) {
	o, err := s.S3.Locate(location)
	if err == nil && s.client == nil {
		var client *s3Client
		if client, err = s.S3.connect(); err == nil {
			s.client = client
		}
	}
	return o, s.client, err
}

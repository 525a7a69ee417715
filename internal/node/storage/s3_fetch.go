package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

// Kind is what a location is expected to hold.
type Kind int

// The kinds. Either is a file if there is one, and else a directory.
const (
	Either Kind = iota
	File
	Directory
)

var errNoObject = errors.New("there is no such object or directory")

// FetchS3 copies an object or a directory of them, and reports which it was.
func (s *Storage) FetchS3(ctx context.Context, to Place, location string, kind Kind) (dir bool, err error) {
	o, client, err := s.object(location)
	if err != nil {
		return false, err
	}
	if dir = kind == Directory || o.Key == "" || strings.HasSuffix(location, "/"); !dir {
		err = client.fetch(ctx, to, o)
		dir = kind == Either && minio.ToErrorResponse(err).Code == minio.NoSuchKey
	}
	if dir {
		err = client.fetchAll(ctx, to, o)
	}
	if err != nil {
		return dir, fmt.Errorf("cannot fetch %s: %w", o, client.explain(err))
	}
	return dir, nil
}

// fetchAll leaves alone the files that are there already: they are other inputs.
func (c *s3Client) fetchAll(ctx context.Context, to Place, dir Object) error {
	var keys []string
	err := retry(ctx, func() error {
		keys = nil
		for listed := range c.ListObjectsIter(ctx, dir.Bucket, minio.ListObjectsOptions{Prefix: dir.below(), Recursive: true}) {
			if listed.Err != nil {
				return listed.Err
			}
			keys = append(keys, listed.Key)
		}
		return context.Cause(ctx) // The listing merely ends then.
	})
	if err == nil && len(keys) == 0 {
		return errNoObject
	} else if err := cmp.Or(err, to.Mkdir()); err != nil {
		return err
	}
	for _, key := range keys {
		name, inside := strings.CutPrefix(key, dir.below())
		name, marksDir := strings.CutSuffix(name, "/")
		switch _, absent := to.Root.Lstat(to.Join(name).Name); {
		case key == dir.below():
		case !inside || !isPlainKey(name):
			err = fmt.Errorf("the key %.200q cannot be a file in it", key)
		case marksDir:
			err = to.Join(name).Mkdir()
		case absent != nil:
			err = c.fetch(ctx, to.Join(name), Object{dir.Bucket, key})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fetch streams an object to a file. A transfer that breaks goes on where it
// was, for as long as it gets further.
func (c *s3Client) fetch(ctx context.Context, to Place, o Object) error {
	t := transfer{client: c, to: to, object: o}
	for {
		before := t.received
		err := retry(ctx, func() error { return t.resume(ctx) })
		if err != nil && mayPass(err) && t.received > before && ctx.Err() == nil {
			continue
		}
		if t.file != nil {
			// Tools compare the ages of a file and its index.
			err = cmp.Or(err, t.file.Close(), to.Root.Chtimes(to.Name, time.Time{}, t.info.LastModified))
		}
		return err
	}
}

// transfer is an object on its way to a file.
type transfer struct {
	client *s3Client
	to     Place
	object Object
	// file and info are set by the first answer.
	file     *os.File
	info     minio.ObjectInfo
	received int64
}

func (t *transfer) resume(ctx context.Context) error {
	var options minio.GetObjectOptions
	if t.file != nil {
		options.Set("If-Match", `"`+t.info.ETag+`"`) // Never join two versions.
	}
	if t.received > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", t.received))
	}
	body, info, header, err := t.client.GetObject(ctx, t.object.Bucket, t.object.Key, options)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if t.file == nil {
		if t.file, err = t.to.Create(0o666); err != nil {
			return err
		}
		t.info = info
	}
	if header.Get("Content-Range") == "" { // The server sends it from the start.
		t.received = 0
	}
	n, err := io.Copy(io.NewOffsetWriter(t.file, t.received), body)
	t.received += n
	return err
}

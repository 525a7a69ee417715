package storage

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

const (
	// minPart is the size of a part, unless that would take more than maxParts.
	minPart     = 16 << 20
	maxParts    = 10_000
	partsAtOnce = 4
	// abortPatience bounds the tidying up after a delivery that failed.
	abortPatience = 10 * time.Second
)

// objectDraft sends each file as a multipart upload, of which nothing shows
// until the delivery completes it.
type objectDraft struct {
	delivery *Delivery
	location string
}

func (d objectDraft) Join(name string) Draft { return objectDraft{d.delivery, Join(d.location, name)} }

// Mkdir does nothing: a directory exists by the objects in it.
func (objectDraft) Mkdir() error { return nil }

func (objectDraft) Link(Place) bool { return false }

func (d objectDraft) Copy(ctx context.Context, from Place) (int64, error) {
	o, client, err := d.delivery.storage.object(d.location)
	if err != nil {
		return 0, err
	}
	f, err := from.Open()
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	u := &upload{client: client, object: o}
	d.delivery.pending = append(d.delivery.pending, u)
	if err := u.send(ctx, f, info.Size()); err != nil {
		return 0, client.explain(err)
	}
	return info.Size(), nil
}

// upload is one file that the server holds in parts.
type upload struct {
	client *s3Client
	object Object
	// id is set while there is something to complete or abort.
	id    string
	parts []minio.CompletePart
}

func (u *upload) send(ctx context.Context, f *os.File, size int64) error {
	err := retry(ctx, func() (err error) {
		u.id, err = u.client.NewMultipartUpload(ctx, u.object.Bucket, u.object.Key, minio.PutObjectOptions{})
		return err
	})
	if err != nil {
		return err
	}
	each := max(minPart, size/maxParts+1)
	u.parts = make([]minio.CompletePart, max(1, (size+each-1)/each))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	for i := range u.parts {
		start := int64(i) * each
		group.Go(func() error {
			return retry(ctx, func() error { return u.sendPart(ctx, i, io.NewSectionReader(f, start, min(each, size-start))) })
		})
	}
	return group.Wait()
}

// sendPart reads a part twice, so as not to hold it: for the checksum by which
// the server refuses a damaged one, and to send it.
func (u *upload) sendPart(ctx context.Context, i int, data *io.SectionReader) error {
	sum := md5.New()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if _, err := io.Copy(sum, io.NewSectionReader(data, 0, data.Size())); err != nil {
		return err
	}
	options := minio.PutObjectPartOptions{Md5Base64: base64.StdEncoding.EncodeToString(sum.Sum(nil)), DisableContentSha256: true}
	part, err := u.client.PutObjectPart(ctx, u.object.Bucket, u.object.Key, u.id, i+1, data, data.Size(), options)
	u.parts[i] = minio.CompletePart{PartNumber: i + 1, ETag: part.ETag}
	return err
}

func (u *upload) commit(ctx context.Context) error {
	repeated := false
	err := retry(ctx, func() error {
		_, err := u.client.CompleteMultipartUpload(ctx, u.object.Bucket, u.object.Key, u.id, u.parts, minio.PutObjectOptions{})
		if repeated && minio.ToErrorResponse(err).Code == minio.NoSuchUpload && u.arrived(ctx) {
			return nil // An earlier try worked, and its answer was lost.
		}
		repeated = true
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", u.object, u.client.explain(err))
	}
	u.id = ""
	return nil
}

// arrived reports whether the object is made of the upload's parts. Its ETag is
// then the checksum of theirs, and their number.
func (u *upload) arrived(ctx context.Context) bool {
	sum := md5.New()
	for _, part := range u.parts {
		own, _ := hex.DecodeString(part.ETag) // Any other kind of ETag will not match.
		sum.Write(own)
	}
	info, err := u.client.StatObject(ctx, u.object.Bucket, u.object.Key, minio.StatObjectOptions{})
	return err == nil && info.ETag == fmt.Sprintf("%x-%d", sum.Sum(nil), len(u.parts))
}

func (u *upload) discard(ctx context.Context) {
	if u.id != "" {
		_ = u.client.AbortMultipartUpload(ctx, u.object.Bucket, u.object.Key, u.id) // Parts left over are never seen.
	}
}

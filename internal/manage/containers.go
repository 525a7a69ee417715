package manage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

// MaxPageSize is the largest Limit of one request for containers.
const MaxPageSize = 1000

const (
	defaultPageSize = 100
	maxTailBytes    = 1 << 20
)

var states = []dispatch.State{
	dispatch.Queued, dispatch.Locked, dispatch.Running, dispatch.Complete, dispatch.Cancelled, dispatch.NotFound,
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) error {
	filter, err := parseFilter(r.URL.RawQuery)
	if err != nil {
		return err
	}
	size := filter.Limit
	filter.Limit++ // One more tells whether there is another page.
	found, err := s.opts.Containers.Containers(r.Context(), filter)
	if err != nil {
		return fmt.Errorf("cannot list containers: %w", err)
	}
	page := Page{Containers: orEmpty(found)}
	if len(found) > size {
		page = Page{Containers: found[:size], Next: found[size-1].ID}
	}
	return writeJSON(w, page)
}

func (s *Server) explain(w http.ResponseWriter, r *http.Request) error {
	detail, err := s.opts.Containers.Explain(r.Context(), httpapi.Param(r, "container"))
	if err != nil {
		return err
	}
	detail.Jobs, detail.Timeline = orEmpty(detail.Jobs), orEmpty(detail.Timeline)
	return writeJSON(w, detail)
}

func (s *Server) cancel(r *http.Request) error {
	return s.opts.Containers.Cancel(r.Context(), httpapi.Param(r, "container"))
}

func (s *Server) output(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	stream, tail := httpapi.OneOf(q, "stream", []string{"stdout", "stderr"}), q.Count("tail", maxTailBytes)
	if err := queryError(q); err != nil {
		return err
	}
	source, ok := s.opts.Containers.(Outputter)
	if !ok {
		return errorf(CauseNoOutput, "only the built-in queue keeps output here; Arvados has it in the container's log")
	}
	id, stream := httpapi.Param(r, "container"), cmp.Or(stream, "stdout")
	out, err := source.Output(r.Context(), id, stream)
	if errors.Is(err, fs.ErrNotExist) {
		return errorf(CauseNoOutput, "%q has no %s yet", id, stream)
	} else if err != nil {
		return fmt.Errorf("cannot read the %s of %q: %w", stream, id, err)
	}
	defer func() { _ = out.Close() }()

	var body io.Reader = out
	if tail > 0 {
		if body, err = lastBytes(out, tail); err != nil {
			return fmt.Errorf("cannot read the %s of %q: %w", stream, id, err)
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if _, err := io.Copy(w, body); err != nil {
		httpapi.Abort()
	}
	return nil
}

// lastBytes returns a reader of the last n bytes of r.
func lastBytes(r io.Reader, n int) (io.Reader, error) {
	if file, ok := r.(io.Seeker); ok {
		size, err := file.Seek(0, io.SeekEnd)
		if err == nil {
			_, err = file.Seek(max(0, size-int64(n)), io.SeekStart)
		}
		return io.LimitReader(r, int64(n)), err
	}
	var kept bytes.Buffer
	for {
		_, err := io.CopyN(&kept, r, maxTailBytes)
		kept.Next(max(0, kept.Len()-n))
		if errors.Is(err, io.EOF) {
			return &kept, nil
		} else if err != nil {
			return nil, err
		}
	}
}

func parseFilter(rawQuery string) (dispatch.Filter, error) {
	q := httpapi.ParseQuery(rawQuery)
	filter := dispatch.Filter{
		State: httpapi.OneOf(q, "state", states), Reason: httpapi.OneOf(q, "reason", dispatch.Reasons()),
		Queue: q.Text("queue"), Host: q.Text("host"), Search: q.Text("search"), After: q.Text("after"),
		Limit: cmp.Or(q.Count("limit", MaxPageSize), defaultPageSize),
	}
	return filter, queryError(q)
}

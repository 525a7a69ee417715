package manage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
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
	detail, err := s.opts.Containers.Explain(r.Context(), param(r, "container"))
	if err != nil {
		return err
	}
	detail.Jobs, detail.Timeline = orEmpty(detail.Jobs), orEmpty(detail.Timeline)
	return writeJSON(w, detail)
}

func (s *Server) cancel(r *http.Request) error {
	return s.opts.Containers.Cancel(r.Context(), param(r, "container"))
}

func (s *Server) output(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r.URL.RawQuery, "stream", "tail")
	if err != nil {
		return err
	}
	stream, badStream := oneOf(q, "stream", []string{"stdout", "stderr"})
	tail, badTail := count(q, "tail", maxTailBytes)
	if err := cmp.Or(badStream, badTail); err != nil {
		return err
	}
	source, ok := s.opts.Containers.(Outputter)
	if !ok {
		return errorf(CauseNoOutput, "only the built-in queue keeps output here; Arvados has it in the container's log")
	}
	id, stream := param(r, "container"), cmp.Or(stream, "stdout")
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
		panic(http.ErrAbortHandler) // Drops the connection, so that a part never passes for the whole.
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
	q, err := parseQuery(rawQuery, "state", "reason", "queue", "host", "search", "after", "limit")
	if err != nil {
		return dispatch.Filter{}, err
	}
	state, badState := oneOf(q, "state", states)
	reason, badReason := oneOf(q, "reason", dispatch.Reasons())
	limit, badLimit := count(q, "limit", MaxPageSize)
	return dispatch.Filter{
		State: state, Reason: reason, Queue: q.Get("queue"), Host: q.Get("host"),
		Search: q.Get("search"), After: q.Get("after"), Limit: cmp.Or(limit, defaultPageSize),
	}, cmp.Or(badState, badReason, badLimit)
}

// parseQuery refuses what it would otherwise have to ignore: a misspelt filter
// must not quietly select every container.
func parseQuery(rawQuery string, known ...string) (url.Values, error) {
	q, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, errorf(CauseBadRequest, "cannot read the query: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(q)) {
		if !slices.Contains(known, name) {
			return nil, errorf(CauseBadRequest, "unknown parameter %q; this route takes %s", name, strings.Join(known, ", "))
		}
		if len(q[name]) > 1 {
			return nil, errorf(CauseBadRequest, "%s is given more than once", name)
		}
	}
	return q, nil
}

// oneOf reads a parameter that is absent or, in any case, one of a set.
func oneOf[T ~string](q url.Values, name string, set []T) (T, error) {
	value := T(strings.ToLower(q.Get(name)))
	if value != "" && !slices.Contains(set, value) {
		return "", errorf(CauseBadRequest, "unknown %s %q; use one of %v", name, q.Get(name), set)
	}
	return value, nil
}

// count reads a parameter that is absent, giving 0, or from 1 to most.
func count(q url.Values, name string, most int) (int, error) {
	if q.Get(name) == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(q.Get(name))
	if err != nil || n < 1 || n > most {
		return 0, errorf(CauseBadRequest, "%s must be a number from 1 to %d, not %q", name, most, q.Get(name))
	}
	return n, nil
}

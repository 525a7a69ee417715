package tes

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

const (
	defaultPageSize = 256
	maxPageSize     = 2047
	// maxPageBytes ends a page of large tasks early.
	maxPageBytes = 32 << 20
)

type page struct {
	Tasks         []shown `json:"tasks"`
	NextPageToken string  `json:"next_page_token,omitempty"`
}

// listing is a request for a page. The queue's filter picks more than is
// wanted, since its states are not those of TES.
type listing struct {
	task.Filter
	state state
	view  view
	size  int
}

// queryFields holds what TES calls the fields of the queue's filter.
var queryFields = map[string]string{"after": "page_token", "tag": "tag_key"}

// list answers newest first. A page's token is the id of its last task.
func (s server) list(r *http.Request) (any, error) {
	l, err := parseListing(r.URL.RawQuery)
	reply := page{Tasks: []shown{}}
	if err != nil || l.state != "" && len(l.States) == 0 {
		return reply, err
	}
	for bytes := 0; ; {
		found, err := s.Queue.List(r.Context(), l.Filter)
		if err != nil {
			return nil, renamed(err, func(field string) string { return cmp.Or(queryFields[field], field) })
		}
		for _, t := range found.Tasks {
			one, err := s.show(r.Context(), t, l.view)
			if refusal, ok := errors.AsType[*task.Error](err); ok && refusal.Code == task.NotFound {
				continue
			} else if err != nil {
				return nil, err
			} else if l.state != "" && one.State != l.state {
				continue
			}
			if len(reply.Tasks) == l.size || bytes > maxPageBytes {
				reply.NextPageToken = reply.Tasks[len(reply.Tasks)-1].ID
				return reply, nil
			}
			reply.Tasks, bytes = append(reply.Tasks, one), bytes+one.size
		}
		if l.After = found.Next; l.After == "" {
			return reply, nil
		}
	}
}

func parseListing(rawQuery string) (l listing, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil { // To skip what cannot be read would drop a filter.
		return l, task.Errorf(task.Invalid, "query", "%v", err)
	}
	if l.view, err = viewOf(query); err != nil {
		return l, err
	}
	if l.size, err = strconv.Atoi(cmp.Or(query.Get("page_size"), "0")); err != nil || l.size < 0 || l.size > maxPageSize {
		return l, task.Errorf(task.Invalid, "page_size", "must be a number from 1 to %d", maxPageSize)
	}
	l.size, l.state = cmp.Or(l.size, defaultPageSize), state(query.Get("state"))
	l.Filter = task.Filter{
		Selection: task.Selection{Documents: true, NamePrefix: query.Get("name_prefix"), States: sources[l.state]},
		Newest:    true, After: query.Get("page_token"), Limit: min(max(l.size+1, task.DefaultPage), task.MaxPage),
	}
	if l.state != "" && l.States == nil {
		return l, task.Errorf(task.Invalid, "state", "%.40q is not one of %v", l.state, slices.Sorted(maps.Keys(sources)))
	}
	keys, values := query["tag_key"], query["tag_value"]
	if len(values) > len(keys) {
		return l, task.Errorf(task.Invalid, "tag_value", "each needs a tag_key")
	}
	for i, key := range keys {
		if key = keyEscapes.Replace(key); i < len(values) && values[i] != "" {
			l.Tags = append(l.Tags, key+"="+values[i])
		} else {
			l.TagKeys = append(l.TagKeys, key)
		}
	}
	return l, nil
}

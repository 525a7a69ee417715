package api

import (
	"context"
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func (s server) runs(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	f := task.RunFilter{Run: q.Text("run"), After: q.Text("after"), Limit: int(q.Number("limit"))}
	if err := queryError(q); err != nil {
		return err
	}
	page, err := s.view.Runs(r.Context(), f)
	return httpapi.Reply(w, page, err)
}

func (s server) modify(w http.ResponseWriter, r *http.Request) error {
	return steer(w, r, func(ctx context.Context, m task.Modify) (task.Change, error) {
		if err := maySet(ctx, m.Settings); err != nil {
			return task.Change{}, err
		}
		return s.view.Modify(ctx, m)
	})
}

func (s server) retry(w http.ResponseWriter, r *http.Request) error {
	return steer(w, r, func(ctx context.Context, retry task.Retry) (task.Change, error) {
		if err := maySet(ctx, retry.Settings); err != nil {
			return task.Change{}, err
		}
		return s.view.Retry(ctx, retry)
	})
}

// maySet keeps options for bsub, which can carry commands, from those who may not submit.
func maySet(ctx context.Context, s task.Settings) error {
	if s.BsubSettings == (task.BsubSettings{}) || httpapi.CallerOf(ctx).Role.Includes(httpapi.Run) {
		return nil
	}
	return &httpapi.RoleError{Caller: httpapi.CallerOf(ctx), Needs: httpapi.Run}
}

func (s server) forget(w http.ResponseWriter, r *http.Request) error {
	return steer(w, r, s.view.Forget)
}

package tes

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/apptainer"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/api"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	// ImagesPath begins the routes of [Pulls.Handler].
	ImagesPath = api.Prefix + "images"
	// pullRetries is for a registry's passing trouble, since many tasks may
	// depend on one pull.
	pullRetries = 2
	maxPullSize = 16 << 10
)

// Pulls has images pulled by tasks of their own. Turning an image into a file
// can take gigabytes, which a task that asks for little must not be charged.
type Pulls struct {
	Queue *standalone.View
	// Cache is only looked at. The tasks fill it.
	Cache apptainer.Cache
	// Command pulls the URI that is added to it, and Memory is what it asks for.
	Command []string
	Memory  int64

	// mu keeps two requests from each starting a pull of one image.
	mu sync.Mutex
}

// start returns the id of an unfinished task that pulls from a URI.
func (p *Pulls) start(ctx context.Context, source, queueName string) (string, error) {
	tags := []string{"image-pull=" + filepath.Base(p.Cache.File(source))}
	found, err := p.Queue.List(ctx, task.Filter{Selection: task.Selection{Tags: tags, States: task.Unfinished()}})
	if err != nil {
		return "", err
	}
	for _, t := range found.Tasks {
		if !t.Cancelling && t.Command[len(t.Command)-1] == source {
			return t.ID, nil
		}
	}
	receipt, err := p.Queue.Submit(ctx, task.Batch{Tasks: []task.Request{{
		Name: fmt.Sprintf("pull %.200s", source), Command: append(slices.Clone(p.Command), source), Tags: tags,
		Memory: p.Memory, Queue: queueName, Priority: task.MaxPriority, Retries: pullRetries,
	}}})
	if err != nil {
		return "", err
	}
	return receipt.IDs[0], nil
}

// before returns the pulls that a task must wait for. With no Pulls, or no
// Memory for them, a task pulls its own images.
func (p *Pulls) before(ctx context.Context, t document.Task, queueName string) (ids []string, err error) {
	if p == nil || p.Memory == 0 {
		return nil, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range t.Executors {
		source, err := apptainer.Source(e.Image)
		if err != nil || apptainer.IsLocal(e.Image) || p.Cache.Use(source) {
			continue
		}
		id, err := p.start(ctx, source, queueName)
		if err != nil {
			return nil, err
		} else if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Handler serves the routes that list and refresh images.
func (p *Pulls) Handler() *httpapi.Router {
	router := httpapi.NewRouter(httpapi.Refusals{
		Write: api.WriteError,
		NoRoute: func(_ http.ResponseWriter, r *http.Request) error {
			return task.Errorf(task.NotFound, "", "there is no route %s %.200q", r.Method, r.URL.Path)
		},
	})
	router.Handle(http.MethodGet, ImagesPath, httpapi.View, func(w http.ResponseWriter, _ *http.Request) error {
		images, err := p.Cache.List()
		return httpapi.Reply(w, task.Images{Images: images, Limit: p.Cache.Limit}, err)
	})
	router.Handle(http.MethodPost, ImagesPath+"/pull", httpapi.Run, func(w http.ResponseWriter, r *http.Request) error {
		id, err := p.refresh(r)
		return httpapi.Reply(w, task.Pulling{ID: id}, err)
	})
	return router
}

func (p *Pulls) refresh(r *http.Request) (string, error) {
	var pull task.Pull
	decoder := json.NewDecoder(io.LimitReader(r.Body, maxPullSize))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&pull); err != nil {
		return "", task.Errorf(task.Invalid, "body", "%v", err)
	}
	if apptainer.IsLocal(pull.Image) {
		return "", task.Errorf(task.Invalid, "image", "a file is used where it is, and never pulled")
	}
	source, err := apptainer.Source(pull.Image)
	if err != nil {
		return "", task.Errorf(task.Invalid, "image", "%v", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.start(r.Context(), source, pull.Queue)
}

// aboutPulls returns what there is to say of the pulls that keep a task from running.
func (s server) aboutPulls(ctx context.Context, t task.Task) (lines []string) {
	if t.State != task.Waiting && t.State != task.Skipped {
		return nil
	}
	for _, id := range t.After {
		pull, err := s.Queue.Get(ctx, id)
		if err != nil || pull.State == task.Succeeded {
			continue // The task's own sentence still names it.
		}
		source := pull.Command[len(pull.Command)-1]
		if !pull.State.Finished() {
			lines = append(lines, fmt.Sprintf("Task %s pulls the image %s: %s", id, source, pull.Sentence))
			continue
		}
		why := pull.Sentence
		if said := strings.Split(strings.TrimSpace(s.tail(ctx, id, task.Stderr)), "\n"); pull.Last().Cause == queue.CauseExitCode && said[0] != "" {
			why = said[len(said)-1]
		}
		lines = append(lines, fmt.Sprintf("Task %s cannot get the image %s: %s", id, source, why), s.quoted(pull.Quote))
	}
	return lines
}

// Package gce is Google's Compute Engine as a [cloud.Account], through its REST
// API. We name each instance for its launch, so a name is never used twice and
// serves as the id.
package gce

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

const (
	defaultEndpoint = "https://compute.googleapis.com"
	scope           = "https://www.googleapis.com/auth/compute"
	maxReply        = 256 << 20 // A page of 500 instances, each with its start-up script.
)

// Account is one cluster's part of a project.
type Account struct {
	http          *http.Client
	root, project string // root ends in a slash, and project is a path below it.
	keys          *cloud.GCE
	cluster       string
}

// New reads the credentials. It asks the instance's metadata only if the settings say so.
func New(settings *cloud.Settings) (*Account, error) {
	keys := settings.GCE
	tokens, err := tokenSource(keys, settings.CallTimeout)
	if err != nil {
		return nil, settings.Errorf("GCE.CredentialsFile", "%w", err).Fix("name a service account's key, in JSON")
	}
	return &Account{
		http: &http.Client{Transport: &oauth2.Transport{Source: tokens}}, keys: keys, cluster: settings.Name,
		root: strings.TrimRight(cmp.Or(keys.Endpoint, defaultEndpoint), "/") + "/compute/v1/", project: "projects/" + keys.Project,
	}, nil
}

func tokenSource(keys *cloud.GCE, timeout time.Duration) (oauth2.TokenSource, error) {
	if keys.InstanceCredentials {
		return google.ComputeTokenSource(""), nil
	}
	key, err := os.ReadFile(keys.CredentialsFile)
	if err != nil {
		return nil, err
	}
	config, err := google.JWTConfigFromJSON(key, scope)
	if err != nil {
		return nil, err
	}
	// A token is fetched without the context of the call that needs it.
	return config.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: timeout})), nil
}

// apiError is a reply other than 200.
type apiError struct {
	status  int
	Message string `json:"message"`
	Errors  []struct {
		Reason string `json:"reason"`
	} `json:"errors"`
}

func (e *apiError) Error() string { return fmt.Sprintf("HTTP %d: %.300s", e.status, e.Message) }

func hasStatus(err error, status int) bool {
	e, ok := errors.AsType[*apiError](err)
	return ok && e.status == status
}

// call sends in, unless it is nil, and reads the reply into out.
func (a *Account) call(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, a.root+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := a.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	decoder := json.NewDecoder(io.LimitReader(reply.Body, maxReply))
	if reply.StatusCode == http.StatusOK {
		return decoder.Decode(out)
	}
	var failure struct {
		Error *apiError `json:"error"`
	}
	if decoder.Decode(&failure) != nil || failure.Error == nil {
		return fmt.Errorf("HTTP %d, not in the API's form", reply.StatusCode) // A proxy's 404 proves nothing.
	}
	failure.Error.status = reply.StatusCode
	return failure.Error
}

// classes holds both the reasons of replies and the codes of operations.
var classes = map[string]cloud.RefusalClass{
	"ZONE_RESOURCE_POOL_EXHAUSTED": cloud.Shortage, "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS": cloud.Shortage,
	"IP_SPACE_EXHAUSTED": cloud.Shortage, "VM_MIN_COUNT_NOT_REACHED": cloud.Shortage,
	"QUOTA_EXCEEDED": cloud.Quota, "quotaExceeded": cloud.Quota,
	"rateLimitExceeded": cloud.Throttled, "RATE_LIMIT_EXCEEDED": cloud.Throttled,
}

// classify makes a [*cloud.Refusal] of a reply after which nothing was done.
func classify(err error) error {
	e, ok := errors.AsType[*apiError](err)
	if !ok || e.status == http.StatusConflict { // The name is taken, by an earlier call of this launch.
		return err
	}
	for _, detail := range e.Errors {
		if class := classes[detail.Reason]; class != "" {
			return &cloud.Refusal{Class: class, Text: e.Error()}
		}
	}
	switch {
	case e.status == http.StatusTooManyRequests:
		return &cloud.Refusal{Class: cloud.Throttled, Text: e.Error()}
	case e.status/100 == 4:
		return &cloud.Refusal{Class: cloud.Rejected, Text: e.Error()}
	}
	return err
}

// operation is a change under way. It can end with an error.
type operation struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	// HTTPStatus is what its error would have been as a reply.
	HTTPStatus int `json:"httpErrorStatusCode"`
	Error      struct {
		Errors []struct {
			Code    string `json:"code"`
			Message string `json:"message"`
		} `json:"errors"`
	} `json:"error"`
	Bulk struct {
		Locations map[string]struct {
			Created int `json:"createdVmCount"`
			Deleted int `json:"deletedVmCount"`
		} `json:"perLocationStatus"`
	} `json:"instancesBulkInsertOperationMetadata"`
}

// change starts an operation in a place, "global" or "zones/NAME", and waits for its end.
func (a *Account) change(ctx context.Context, method, place, path string, in any) (operation, error) {
	var op operation
	base := a.project + "/" + place + "/"
	if err := a.call(ctx, method, base+path, in, &op); err != nil {
		return op, classify(err)
	}
	for op.Status != "DONE" { // Each wait lasts up to two minutes.
		if err := a.call(ctx, http.MethodPost, base+"operations/"+op.Name+"/wait", nil, &op); err != nil {
			return op, fmt.Errorf("cannot learn how operation %s ended: %s", op.Name, err.Error())
		}
	}
	return op, op.failure()
}

// failure goes by the most telling of an operation's errors. A bulk insertion
// that starts nothing lists the cause after a general complaint.
func (op operation) failure() (err error) {
	for _, e := range op.Error.Errors {
		text := fmt.Sprintf("%s: %.300s", e.Code, e.Message)
		err = &cloud.Refusal{Class: cmp.Or(classes[e.Code], cloud.Rejected), Text: text}
		if classes[e.Code] == "" && op.HTTPStatus >= http.StatusInternalServerError {
			err = errors.New(text) // GCE itself has failed, and may have done a part.
		}
		if e.Code != "VM_MIN_COUNT_NOT_REACHED" {
			break
		}
	}
	return err
}

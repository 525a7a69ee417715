package arvadostest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// maxRequestLine is nginx's default, which sites put in front of Arvados.
const maxRequestLine = 8 << 10

// params holds a request's parameters, with arrays and objects as JSON text.
type params map[string]string

// request is an HTTP request, read whole, so that it can outlive its sender.
type request struct {
	caller
	kind     Kind
	path     string
	uuid     string
	secret   string
	params   params
	pageSize int
	err      error // Why it could not be read.
}

func (s *Server) readRequest(r *http.Request) *request {
	req := &request{kind: KindOther, path: r.URL.Path, params: params{}}
	method := cmp.Or(r.Header.Get("X-Http-Method-Override"), r.Method)
	if len(r.URL.RawQuery) > maxRequestLine {
		req.err = &refusal{http.StatusRequestURITooLong, "Request-URI Too Large"}
	} else if err := req.params.read(r); err != nil {
		req.err = &refusal{http.StatusBadRequest, err.Error()}
	}
	method = cmp.Or(r.PostForm.Get("_method"), method)

	_, req.secret, _ = strings.Cut(r.Header.Get("Authorization"), " ")
	switch req.secret = cmp.Or(req.secret, req.params["api_token"]); req.secret {
	case s.opts.Token:
		req.caller = caller{Dispatcher, s.RootUUID()}
		if r.UserAgent() == string(CrunchRun) {
			req.who = CrunchRun
		}
	case OtherToken:
		req.caller = s.other()
	case UserToken:
		req.caller = caller{User, s.opts.Cluster + "-gj3su-plainuser000000"}
	}

	parts := strings.Split(strings.TrimPrefix(r.URL.Path, "/arvados/v1/"), "/")
	if len(parts) > 1 && parts[0] == "containers" {
		req.uuid, parts[1] = parts[1], "UUID"
	}
	req.kind = cmp.Or(routes[method+" "+strings.Join(parts, "/")], KindOther)
	return req
}

var routes = map[string]Kind{
	"GET api_client_authorizations/current": KindToken,
	"GET containers":                        KindList,
	"GET containers/UUID":                   KindGet,
	"POST containers/UUID/lock":             KindLock,
	"POST containers/UUID/unlock":           KindUnlock,
	"PUT containers/UUID":                   KindUpdate,
	"PATCH containers/UUID":                 KindUpdate,
	"POST logs":                             KindLog,
}

func (p params) read(r *http.Request) error {
	if r.Body == nil {
		r.Body = http.NoBody
	}
	if err := r.ParseForm(); err != nil {
		return err
	}
	for name := range r.Form {
		p[name] = r.Form.Get(name)
	}
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		return nil
	}
	var fields map[string]json.RawMessage
	if err := json.NewDecoder(r.Body).Decode(&fields); err != nil {
		return err
	}
	for name, raw := range fields {
		text := string(raw)
		_ = json.Unmarshal(raw, &text) // Anything but a string stays JSON.
		p[name] = text
	}
	return nil
}

// reply is a status and a JSON body.
type reply struct {
	status     int
	body       []byte
	retryAfter time.Duration
}

// carryOut does what a request asks, as one transaction.
func (s *Server) carryOut(req *request) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, err := s.answer(req)
	if r := new(refusal); errors.As(err, &r) {
		return errorReply(r.status, r.text)
	}
	return reply{status: http.StatusOK, body: body}
}

func errorReply(status int, text string) reply {
	return reply{status: status, body: marshal(object{"errors": []string{text + " (req-00000000000000000000)"}})}
}

func (s *Server) answer(req *request) ([]byte, error) {
	switch {
	case req.err != nil:
		return nil, req.err
	case req.path == "/discovery/v1/apis/arvados/v1/rest":
		return marshal(object{
			"kind": "discovery#restDescription", "revision": "20250402", "packageVersion": "3.2.1",
			"uuidPrefix": s.opts.Cluster, "maxItemsPerResponse": s.opts.MaxItemsPerResponse,
		}), nil
	case s.restart.refusal() != nil:
		return nil, s.restart.refusal()
	case req.who == "":
		return nil, &refusal{http.StatusUnauthorized, "Not logged in"}
	case req.kind == KindToken:
		return s.currentToken(req), nil
	case req.kind == KindList:
		return s.list(req)
	case req.kind == KindLog:
		return s.createLog(req)
	case req.path == "/arvados/v1/containers":
		// A list request that was not marked as one is taken as a create.
		return nil, invalid("Command can't be blank")
	case s.isForeign(req.uuid):
		return nil, noProxy(req.uuid)
	case req.kind == KindOther || req.who == User || s.rows[req.uuid] == nil:
		return nil, errNoPath
	}
	return s.answerForRow(req, s.rows[req.uuid])
}

func (s *Server) answerForRow(req *request, r *row) (body []byte, err error) {
	names := []string{"uuid", "locked_by_uuid", "priority", "state", "auth_uuid"}
	switch req.kind {
	case KindLock:
		err = s.lock(r, req.caller)
	case KindUnlock:
		err = s.unlock(r, req.caller)
	default:
		if names, err = selection(req.params["select"]); err == nil && req.kind == KindUpdate {
			err = s.updateFrom(req, r)
		}
	}
	if err != nil {
		return nil, err
	}
	return appendRecord(nil, r, names, len(names) == len(allColumns)), nil
}

func (s *Server) updateFrom(req *request, r *row) error {
	text := []byte(req.params["container"])
	var fields map[string]json.RawMessage
	var c change
	if err := cmp.Or(json.Unmarshal(text, &fields), json.Unmarshal(text, &c)); err != nil {
		return argumentError("Invalid value for container parameter")
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		switch _, known := columns[name]; {
		case !known:
			return invalid("#<ActiveModel::UnknownAttributeError: unknown attribute '%s' for Container.", name)
		case !slices.Contains(writable, name):
			return invalid("%s cannot be modified in state '%s'", name, r.State)
		}
	}
	return s.update(r, req.caller, c)
}

// writable lists the fields that an update may name. Only those of [change] are stored.
var writable = []string{
	"state", "locked_by_uuid", "runtime_status", "exit_code", "log", "progress", "output", "cost", "gateway_address",
}

func (s *Server) currentToken(req *request) []byte {
	owner := s.systemUser()
	if req.token != s.RootUUID() {
		owner = strings.Replace(req.token, "gj3su", "tpzed", 1)
	}
	return marshal(object{
		"kind": "arvados#apiClientAuthorization", "uuid": req.token, "api_token": req.secret,
		"owner_uuid": owner, "scopes": []string{"all"}, "expires_at": nil,
	})
}

func (s *Server) createLog(req *request) ([]byte, error) {
	var log struct {
		ObjectUUID string `json:"object_uuid"`
		EventType  string `json:"event_type"`
		Properties object `json:"properties"`
	}
	if err := unmarshal([]byte(req.params["log"]), &log); err != nil {
		return nil, argumentError("Invalid value for log parameter")
	}
	if r := s.rows[log.ObjectUUID]; r != nil {
		s.record(Event{Who: req.who, Kind: KindLog, From: r.State, Container: r.Container, Text: fmt.Sprint(log.Properties["text"])})
	}
	return marshal(object{
		"kind": "arvados#log", "object_uuid": log.ObjectUUID, "event_type": log.EventType, "properties": log.Properties,
	}), nil
}

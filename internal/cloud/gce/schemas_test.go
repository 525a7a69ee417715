//go:build cloud

package gce

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gopkg.in/check.v1"
)

// discovery is Google's published description of the API. `make test-cloud`
// fetches it, and names it in $GCE_DISCOVERY.
type discovery struct {
	Resources map[string]struct{ Methods map[string]method }
	Schemas   map[string]*schema
}

type method struct {
	ID, HTTPMethod, FlatPath string
	Parameters               map[string]*schema
	Request, Response        *schema
}

// schema describes a value or a parameter.
type schema struct {
	Ref                             string `json:"$ref"`
	Type, Format, Pattern, Location string
	Description                     string
	Enum                            []string
	Properties                      map[string]*schema
	AdditionalProperties, Items     *schema
	Annotations                     struct{ Required []string } // By method.
}

var published = sync.OnceValue(func() (d discovery) {
	data, err := os.ReadFile(os.Getenv("GCE_DISCOVERY"))
	if err = cmp.Or(err, json.Unmarshal(data, &d)); err != nil {
		panic(fmt.Errorf("cannot read $GCE_DISCOVERY; run make test-cloud: %w", err))
	}
	return d
})

// The fake's replies are checked too, so the fields that we read are real ones.
func init() {
	watch = func(c *check.C, fake http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/token" {
				fake.ServeHTTP(w, r)
				return
			}
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			m, err := published().checkRequest(r.Method, r.URL, body)
			c.Check(err, check.IsNil)
			reply := httptest.NewRecorder()
			fake.ServeHTTP(reply, r)
			if err == nil && reply.Code == http.StatusOK {
				c.Check(published().checkBody("the reply to "+m.ID, "", m.Response, reply.Body.Bytes()), check.IsNil)
			}
			w.WriteHeader(reply.Code)
			_, _ = w.Write(reply.Body.Bytes())
		})
	}
}

// checkRequest returns the method that a request calls.
func (d discovery) checkRequest(verb string, u *url.URL, body []byte) (method, error) {
	for _, resource := range d.Resources {
		for _, m := range resource.Methods {
			inPath, matches := matchPath("/compute/v1/"+m.FlatPath, u.Path)
			if !matches || m.HTTPMethod != verb {
				continue
			}
			return m, cmp.Or(m.checkParameters("path", inPath), m.checkParameters("query", u.Query()), d.checkBody(m.ID, m.ID, m.Request, body))
		}
	}
	return method{}, fmt.Errorf("no method is %s %s", verb, u.Path)
}

func matchPath(template, path string) (url.Values, bool) {
	wanted, given, values := strings.Split(template, "/"), strings.Split(path, "/"), url.Values{}
	if len(wanted) != len(given) {
		return nil, false
	}
	for i, part := range wanted {
		if strings.HasPrefix(part, "{") {
			values.Set(strings.Trim(part, "{}"), given[i])
		} else if part != given[i] {
			return nil, false
		}
	}
	return values, true
}

func (m method) checkParameters(location string, values url.Values) error {
	for name := range values {
		p := m.Parameters[name]
		if p == nil || p.Location != location {
			return fmt.Errorf("%s takes no %s in its %s", m.ID, name, location)
		}
		if !p.allows(values.Get(name)) {
			return fmt.Errorf("%s: %s cannot be %q", m.ID, name, values.Get(name))
		}
	}
	return nil
}

func (s *schema) allows(text string) bool {
	_, notANumber := strconv.ParseInt(text, 10, 64)
	return (s.Enum == nil || slices.Contains(s.Enum, text)) && (s.Format != "int64" || notANumber == nil) &&
		(s.Pattern == "" || regexp.MustCompile("^(?:"+s.Pattern+")$").MatchString(text))
}

// checkBody takes the id of the method for a request, and "" for a reply.
func (d discovery) checkBody(where, methodID string, s *schema, body []byte) error {
	if s == nil && len(body) == 0 {
		return nil
	}
	var value any
	if err := json.Unmarshal(body, &value); err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	return d.checkValue(where, methodID, s, value)
}

func (d discovery) checkValue(where, methodID string, s *schema, value any) error {
	if s == nil {
		return fmt.Errorf("%s is unknown", where)
	}
	if methodID != "" && strings.HasPrefix(strings.ToLower(strings.TrimPrefix(s.Description, "[")), "output only") {
		return fmt.Errorf("%s is only for output", where)
	}
	if s.Ref != "" {
		s = d.Schemas[s.Ref]
	}
	var fits bool
	var inner error
	switch v := value.(type) {
	case bool:
		fits = s.Type == "boolean"
	case float64:
		fits = s.Type == "integer" || s.Type == "number"
	case string:
		fits = s.Type == "string" && s.allows(v)
	case []any:
		fits = s.Type == "array"
		for _, item := range v {
			inner = cmp.Or(inner, d.checkValue(where+"[]", methodID, s.Items, item))
		}
	case map[string]any:
		fits = s.Type == "object"
		for name, field := range v {
			inner = cmp.Or(inner, d.checkValue(where+"."+name, methodID, cmp.Or(s.Properties[name], s.AdditionalProperties), field))
		}
		for name, property := range s.Properties {
			if v[name] == nil && slices.Contains(property.Annotations.Required, methodID) {
				inner = fmt.Errorf("%s lacks %s", where, name)
			}
		}
	}
	if !fits {
		return fmt.Errorf("%s cannot be %v", where, value)
	}
	return inner
}

func (*Suite) TestTheSchemasCatchAPlantedMistake(c *check.C) {
	const insert = "zones/a/instances/bulkInsert"
	for _, row := range [][3]string{
		{"zones/a/instances/bulkinsert", `{}`, "no method is POST .*"},
		{"zones/A_/instances/bulkInsert", `{}`, `.*zone cannot be "A_"`},
		{insert + "?requestID=1", `{}`, ".* takes no requestID in its query"},
		{insert, `{"count": 1}`, ".*count cannot be 1"},
		{insert, `{"count": "one"}`, ".*count cannot be one"},
		{insert, `{"instanceProperties": {"disks": [{"autodelete": true}]}}`, `.*disks\[\].autodelete is unknown`},
		{insert, `{"instanceProperties": {"disks": null}}`, ".*disks cannot be <nil>"},
		{insert, `{"instanceProperties": {"scheduling": {"provisioningModel": "spot"}}}`, ".*provisioningModel cannot be spot"},
		{"global/firewalls", `{}`, ".* lacks name"},
		{"global/firewalls", `{"name": "a", "selfLink": "a"}`, ".*selfLink is only for output"},
	} {
		u, err := url.Parse("/compute/v1/projects/p/" + row[0])
		c.Assert(err, check.IsNil)
		_, err = published().checkRequest(http.MethodPost, u, []byte(row[1]))
		c.Check(err, check.ErrorMatches, row[2])
	}
}

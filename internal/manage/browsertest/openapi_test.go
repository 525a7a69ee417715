package browsertest

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/managetest"
)

type OpenAPISuite struct{}

var _ = check.Suite(OpenAPISuite{})

func (OpenAPISuite) TestRepliesFitTheFile(c *check.C) {
	spec, err := openapi3.NewLoader().LoadFromFile("../openapi.yaml")
	c.Assert(err, check.IsNil)
	c.Assert(spec.Validate(context.Background()), check.IsNil)

	w := managetest.Busy(200)
	w.Status.Problems = []dispatch.Explanation{w.Containers[2].Explanation}
	opts, _ := managetest.New(w).Options()
	server := manage.New(opts)
	ended, end := context.WithCancel(context.Background())
	end()
	server.Run(ended) // Takes one sample.

	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			for _, id := range []string{managetest.ID(0), managetest.ID(1), managetest.ID(3), "other"} {
				target := strings.NewReplacer("{container}", id, "{host}", "node13", "dispatch/container", "dispatch/container?container_uuid="+id).Replace(path)
				reply := httptest.NewRecorder()
				server.SocketHandler().ServeHTTP(reply, httptest.NewRequest(method, target, nil))
				about := check.Commentf("%s %s: %d %.300s", method, target, reply.Code, reply.Body)

				described := operation.Responses.Status(reply.Code)
				if reply.Code >= 400 {
					described = operation.Responses.Default()
				}
				c.Assert(described, check.NotNil, about)
				if reply.Body.Len() == 0 {
					continue
				}
				contentType := reply.Header().Get("Content-Type")
				content := described.Value.Content.Get(contentType)
				c.Assert(content, check.NotNil, about)
				if contentType == "application/json" {
					var body any
					c.Assert(json.Unmarshal(reply.Body.Bytes(), &body), check.IsNil, about)
					c.Check(content.Schema.Value.VisitJSON(body), check.IsNil, about)
					c.Check(undescribed(content.Schema.Value, body), check.HasLen, 0, about)
				}
			}
		}
	}
}

// undescribed returns the fields of a value that its schema does not name.
func undescribed(schema *openapi3.Schema, value any) (names []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			names = append(names, undescribed(schema.Items.Value, item)...)
		}
	case map[string]any:
		if len(schema.Properties)+len(schema.AllOf) == 0 {
			return nil // A map, or a shape that others define.
		}
		for name, field := range value {
			if described := property(schema, name); described == nil {
				names = append(names, name)
			} else {
				names = append(names, undescribed(described, field)...)
			}
		}
	}
	return names
}

func property(schema *openapi3.Schema, name string) *openapi3.Schema {
	if own := schema.Properties[name]; own != nil {
		return own.Value
	}
	for _, part := range schema.AllOf {
		if found := property(part.Value, name); found != nil {
			return found
		}
	}
	return nil
}

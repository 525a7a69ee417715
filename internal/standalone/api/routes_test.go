package api_test

import (
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/api"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes"
)

// RoutesSuite is outside the package, since package tes serves the routes of images.
type RoutesSuite struct{}

var _ = check.Suite(&RoutesSuite{})

func (*RoutesSuite) TestOpenAPIHasEveryRouteAndNoOther(c *check.C) {
	text, err := os.ReadFile("openapi.yaml")
	c.Assert(err, check.IsNil)
	var file struct {
		Paths map[string]map[string]yaml.Node
	}
	c.Assert(yaml.Unmarshal(text, &file), check.IsNil)
	described, served := map[string]bool{}, map[string]bool{}
	for path, methods := range file.Paths {
		for method := range methods {
			described[strings.ToUpper(method)+" "+api.Prefix+strings.NewReplacer("{", ":", "}", "").Replace(path[1:])] = true
		}
	}
	for _, route := range slices.Concat(api.Handler(nil).Routes(), new(tes.Pulls).Handler().Routes()) {
		served[route.Method+" "+route.Path] = true
	}
	c.Check(described, check.DeepEquals, served)
}

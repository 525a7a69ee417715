package compat

import (
	"cmp"
	"go/ast"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ours returns the packages whose JSON and values are ours to keep, unlike
// those that speak another system's protocol.
func (t *tree) ours() []*source {
	return slices.DeleteFunc(slices.Clone(t.sources), func(s *source) bool {
		return within(s.name, "internal/arvados", "internal/cloud/gce", "internal/kube", "lsf", "fakelsf", "config")
	})
}

// jsonFields lists the keys of a task file, and each struct that has a json
// tag: the bodies of the APIs, what --json prints, and what is stored.
func jsonFields(t *tree, f *facts) error {
	for _, key := range t.source("internal/cli/commands/taskfile").words("keys") {
		f.addf("task file %s", key)
	}
	for _, s := range t.ours() {
		s.walk(func(declaration string, n ast.Node) {
			if n, ok := n.(*ast.StructType); ok {
				if object, ok := s.info.TypeOf(n).(*types.Struct); ok && strings.Contains(object.String(), `json:\"`) {
					f.addObject(s.types.Name()+"."+declaration, object)
				}
			}
		})
	}
	return nil
}

func (f *facts) addObject(name string, object *types.Struct) {
	for i := range object.NumFields() {
		field := object.Field(i)
		key, options, _ := strings.Cut(reflect.StructTag(object.Tag(i)).Get("json"), ",")
		if inner, ok := pointee(field.Type()).Underlying().(*types.Struct); ok && field.Embedded() && key == "" {
			f.addObject(name, inner)
			continue
		}
		if !field.Exported() || key == "-" {
			continue
		}
		shape := jsonShape(field.Type())
		if strings.Contains(options, "string") {
			shape += " in a string"
		}
		if strings.Contains(options, "omit") {
			shape += ", optional"
		}
		f.addf("%s %s: %s", name, cmp.Or(key, field.Name()), shape)
	}
}

func pointee(t types.Type) types.Type {
	if p, ok := t.(*types.Pointer); ok {
		return p.Elem()
	}
	return t
}

// jsonShape names a struct, or a type that writes itself, and describes any other.
func jsonShape(t types.Type) string {
	t = types.Unalias(pointee(t))
	if named, ok := t.(*types.Named); ok {
		_, isStruct := t.Underlying().(*types.Struct)
		if isStruct || slices.ContainsFunc(slices.Collect(named.Methods()), func(m *types.Func) bool { return strings.HasPrefix(m.Name(), "Marshal") }) {
			return path.Base(spell(t))
		}
	}
	switch under := t.Underlying().(type) {
	case *types.Slice:
		return "list of " + jsonShape(under.Elem())
	case *types.Map:
		return "map of " + jsonShape(under.Elem())
	case *types.Struct:
		return "object"
	case *types.Basic:
		if under.Info()&types.IsInteger != 0 && under.Kind() != types.Byte {
			return "integer"
		}
	}
	return spell(t.Underlying())
}

// values lists the constants of each exported string type: reasons, causes,
// states and the codes of errors.
func values(t *tree, f *facts) error {
	for _, s := range t.ours() {
		for _, object := range s.exported() {
			value, isConstant := object.(*types.Const)
			if named, ok := object.Type().(*types.Named); isConstant && ok && textOf(value.Val()) != "" {
				f.addf("%s %s", path.Base(spell(named)), textOf(value.Val()))
			}
		}
	}
	return nil
}

var (
	httpMethod    = regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE)$`)
	pathParameter = regexp.MustCompile(`/[:{]\w+\}?`)
)

// routes lists each "METHOD, PATH, ROLE, HANDLER" in the packages that have a router,
// and the query parameters that their openapi.yaml describes.
func routes(t *tree, f *facts) error {
	for _, s := range t.ours() {
		if !slices.Contains(s.Imports, module+"internal/httpapi") {
			continue
		}
		s.walk(func(_ string, n ast.Node) {
			var row []ast.Expr
			switch n := n.(type) {
			case *ast.CompositeLit:
				row = n.Elts
			case *ast.CallExpr:
				row = n.Args
			}
			if len(row) == 4 && httpMethod.MatchString(s.text(row[0])) {
				for _, route := range s.paths(row[1]) {
					f.addRoute(s.text(row[0]), route)
				}
			}
		})
		if description, err := os.ReadFile(filepath.Join(s.Dir, "openapi.yaml")); err == nil {
			if err := f.addParameters(description); err != nil {
				return err
			}
		}
	}
	return nil
}

// paths puts a relative path after each constant whose name ends in Prefix.
func (s *source) paths(e ast.Expr) (all []string) {
	route := s.text(e)
	if sum, ok := e.(*ast.BinaryExpr); ok && route == "" {
		route = s.text(sum.Y)
	}
	if strings.HasPrefix(route, "/") {
		return []string{route}
	}
	for _, object := range s.exported() {
		if prefix, ok := object.(*types.Const); ok && strings.HasSuffix(prefix.Name(), "Prefix") {
			all = append(all, textOf(prefix.Val())+route)
		}
	}
	return all
}

func (f *facts) addRoute(method, route string) {
	f.addf("%s %s", pathParameter.ReplaceAllString(route, "/*"), strings.ToUpper(method))
}

func (f *facts) addParameters(description []byte) error {
	type parameter struct {
		Name, In string
		Ref      string `yaml:"$ref"`
	}
	var api struct {
		Servers    []struct{ URL string }
		Paths      map[string]map[string]struct{ Parameters []parameter }
		Components struct{ Parameters map[string]parameter }
	}
	if err := yaml.Unmarshal(description, &api); err != nil {
		return err
	}
	prefix := ""
	if len(api.Servers) > 0 && strings.HasPrefix(api.Servers[0].URL, "/") {
		prefix = api.Servers[0].URL
	}
	for route, operations := range api.Paths {
		for method, operation := range operations {
			for _, p := range operation.Parameters {
				if p = cmp.Or(api.Components.Parameters[path.Base(p.Ref)], p); p.In == "query" {
					f.addRoute(method, path.Join(prefix, route)+"?"+p.Name)
				}
			}
		}
	}
	return nil
}

package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	module     = "github.com/lsf-dispatch/lsf-dispatch/"
	repository = "../.."
)

// listing is what go list says of a package.
type listing struct {
	ImportPath, Dir, Export string
	GoFiles, Imports, Deps  []string
}

// source is one package of this module, with its types checked.
type source struct {
	listing
	name  string // Its directory in the repository.
	files []*ast.File
	info  *types.Info
	types *types.Package
}

// tree is every package of this module that a program links.
type tree struct {
	sources  []*source
	fset     *token.FileSet
	importer types.Importer
}

// loadTree checks our packages from source, and takes what they import from
// the compiler's cache.
func loadTree() (*tree, error) {
	list := exec.Command("go", "list", "-buildvcs=false", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles,Imports,Deps", "./cmd/...")
	list.Dir, list.Stderr = repository, os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("cannot list packages: %w", err)
	}
	exports := map[string]string{}
	t := &tree{fset: token.NewFileSet()}
	t.importer = importer.ForCompiler(t.fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for dec := json.NewDecoder(bytes.NewReader(out)); dec.More(); {
		var l listing
		if err := dec.Decode(&l); err != nil {
			return nil, err
		}
		exports[l.ImportPath] = l.Export
		if strings.HasPrefix(l.ImportPath, module) {
			s, err := t.check(l, func(text string) string { return text })
			if err != nil {
				return nil, err
			}
			t.sources = append(t.sources, s)
		}
	}
	return t, nil
}

// check reads a package through edit. It bears type errors, which an edit may cause.
func (t *tree) check(l listing, edit func(string) string) (*source, error) {
	s := &source{listing: l, name: strings.TrimPrefix(l.ImportPath, module), info: &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}}
	for _, name := range l.GoFiles {
		text, err := os.ReadFile(filepath.Join(l.Dir, name))
		if err != nil {
			return nil, err
		}
		file, err := parser.ParseFile(t.fset, name, edit(string(text)), parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		s.files = append(s.files, file)
	}
	checker := types.Config{Importer: t.importer, Error: func(error) {}}
	s.types, _ = checker.Check(l.ImportPath, t.fset, s.files, s.info)
	return s, nil
}

// edited returns the tree as if old were replaced throughout one package.
// A space in old stands for any number.
func (t *tree) edited(name, old, replacement string) (*tree, error) {
	found, pattern := false, regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(old), " ", " +"))
	s, err := t.check(t.source(name).listing, func(text string) string {
		found = found || pattern.MatchString(text)
		return pattern.ReplaceAllLiteralString(text, replacement)
	})
	if err == nil && !found {
		err = fmt.Errorf("package %s does not hold %q", name, old)
	}
	other := *t
	other.sources = slices.Clone(t.sources)
	other.sources[slices.Index(t.sources, t.source(name))] = s
	return &other, err
}

// source returns the named package, or an empty one, all of whose lines are then missed.
func (t *tree) source(name string) *source {
	if i := slices.IndexFunc(t.sources, func(s *source) bool { return s.name == name }); i >= 0 {
		return t.sources[i]
	}
	return &source{name: name, types: types.NewPackage(module+name, name)}
}

// walk visits each node of the package, with the name of the top-level
// declaration that holds it.
func (s *source) walk(visit func(declaration string, n ast.Node)) {
	each := func(name *ast.Ident, root ast.Node) {
		for n := range ast.Preorder(root) {
			visit(name.Name, n)
		}
	}
	for _, file := range s.files {
		for _, decl := range file.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				each(decl.Name, decl)
			case *ast.GenDecl:
				for _, spec := range decl.Specs {
					switch spec := spec.(type) {
					case *ast.TypeSpec:
						each(spec.Name, spec)
					case *ast.ValueSpec:
						each(spec.Names[0], spec)
					}
				}
			}
		}
	}
}

// text returns the value of n if it is a constant string, or else "".
func (s *source) text(n ast.Node) string {
	e, _ := n.(ast.Expr)
	return textOf(s.info.Types[e].Value)
}

func textOf(v constant.Value) string {
	if v == nil || v.Kind() != constant.String {
		return ""
	}
	return constant.StringVal(v)
}

// words returns what a hand-written parser takes: the strings that a
// declaration uses as a map's keys, gives to package flag, or compares with a
// variable named verb.
func (s *source) words(declaration string) (words []string) {
	s.walk(func(in string, n ast.Node) {
		if in != declaration {
			return
		}
		switch n := n.(type) {
		case *ast.KeyValueExpr:
			words = append(words, s.text(n.Key))
		case *ast.BinaryExpr:
			if name, ok := n.X.(*ast.Ident); ok && name.Name == "verb" {
				words = append(words, s.text(n.Y))
			}
		case *ast.CallExpr:
			if method, ok := n.Fun.(*ast.SelectorExpr); ok && fmt.Sprint(s.info.TypeOf(method.X)) == "*flag.FlagSet" {
				for _, arg := range n.Args[:min(2, len(n.Args))] {
					words = append(words, s.text(arg))
				}
			}
		}
	})
	return slices.DeleteFunc(words, func(word string) bool { return word == "" })
}

// exported returns what the package exports at its top level.
func (s *source) exported() (objects []types.Object) {
	for _, name := range s.types.Scope().Names() {
		if token.IsExported(name) {
			objects = append(objects, s.types.Scope().Lookup(name))
		}
	}
	return objects
}

// within reports whether a package is one of dirs, or below one.
func within(name string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") })
}

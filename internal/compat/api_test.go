package compat

import (
	"go/types"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/check.v1"
)

var public = []string{"config", "dispatch", "fakelsf", "lsf", "queue"}

func goAPI(t *tree, f *facts) error {
	for _, name := range public {
		for _, object := range t.source(name).exported() {
			name := name + "." + object.Name()
			switch object := object.(type) {
			case *types.Const:
				f.addf("%s: const %s = %s", name, spell(object.Type()), object.Val().ExactString())
			case *types.Var:
				f.addf("%s: var %s", name, spell(object.Type()))
			case *types.Func:
				f.addf("%s: %s", name, spell(object.Type()))
			case *types.TypeName:
				f.addType(name, object.Type())
			}
		}
	}
	return nil
}

func (f *facts) addType(name string, t types.Type) {
	switch under := t.Underlying().(type) {
	case *types.Struct:
		f.addf("%s: struct", name)
		// Options and settings must be free to gain a list.
		if types.Comparable(t) && !opaque(under) && !strings.HasSuffix(name, "Options") && !strings.HasPrefix(name, "config.") {
			f.addf("%s can be compared with ==", name)
		}
		f.addFields(name, under)
	case *types.Interface:
		// All on one line, since one more method breaks every implementation.
		var methods []string
		for method := range under.Methods() {
			methods = append(methods, method.Name())
		}
		f.addf("%s: interface of exactly %s", name, strings.Join(methods, ", "))
	default:
		f.addf("%s: type %s", name, spell(under))
	}
	onValue := types.NewMethodSet(t)
	for _, set := range []*types.MethodSet{onValue, types.NewMethodSet(types.NewPointer(t))} {
		for selection := range set.Methods() {
			switch method := selection.Obj(); {
			case !method.Exported():
			case onValue.Lookup(nil, method.Name()) != nil:
				f.addf("%s.%s: method %s", name, method.Name(), spell(method.Type()))
			default:
				f.addf("%s.%s: pointer method %s", name, method.Name(), spell(method.Type()))
			}
		}
	}
}

// opaque reports whether a struct is mostly hidden, as a handle is, and not a value for users to fill in.
func opaque(s *types.Struct) bool {
	hidden := slices.DeleteFunc(slices.Collect(s.Fields()), (*types.Var).Exported)
	return 2*len(hidden) > s.NumFields()
}

func (f *facts) addFields(parent string, s *types.Struct) {
	for field := range s.Fields() {
		switch inner, section := field.Type().(*types.Struct); {
		case !field.Exported():
		case section:
			f.addFields(parent+"."+field.Name(), inner)
		case field.Embedded():
			f.addf("%s.%s: embedded %s", parent, field.Name(), spell(field.Type()))
		default:
			f.addf("%s.%s: field %s", parent, field.Name(), spell(field.Type()))
		}
	}
}

// spell writes a type without the names of parameters, which may change freely.
func spell(t types.Type) string {
	return types.TypeString(unnamed(t), func(p *types.Package) string { return strings.TrimPrefix(p.Path(), module) })
}

func unnamed(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok || signature.TypeParams() != nil {
		return t
	}
	bare := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(0, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, bare(signature.Params()), bare(signature.Results()), signature.Variadic())
}

// settings lists the keys of our file and of Arvados's, which are the fields of two structs.
func settings(t *tree, f *facts) error {
	f.addKeys("cloud-nodes ", t.source("internal/cloud").types.Scope().Lookup("Settings").Type())
	for name, file := range map[string]string{"Config": "", "Cluster": "Clusters.ID."} {
		if object := t.source("config").types.Scope().Lookup(name); object != nil {
			f.addKeys(file, object.Type())
		}
	}
	return nil
}

func (f *facts) addKeys(key string, t types.Type) {
	if spell(t) != "encoding/json.RawMessage" {
		if _, section := pointee(t).Underlying().(*types.Struct); section {
			t = pointee(t)
		}
		switch under := t.Underlying().(type) {
		case *types.Struct:
			for i := range under.NumFields() {
				if field := under.Field(i); field.Exported() && reflect.StructTag(under.Tag(i)).Get("config") != "-" {
					f.addKeys(key+field.Name()+".", field.Type())
				}
			}
			return
		case *types.Slice:
			f.addKeys(strings.TrimSuffix(key, ".")+"[].", under.Elem())
			return
		case *types.Map:
			f.addKeys(key+"NAME.", under.Elem())
			return
		}
	}
	f.addf("%s: %s", strings.TrimSuffix(key, "."), spell(t))
}

// An outside program must be able to name every type that it meets, and to copy every example.
func (s *Suite) TestPublicPackagesStandAlone(c *check.C) {
	for _, fact := range listed(c, s.tree, goAPI) {
		c.Check(fact, check.Not(check.Matches), `.*: .*(internal/|\b(`+strings.Join(public, "|")+`)\.[a-z]).*`)
	}
	for _, name := range public {
		example := read(c, name+"/example_test.go")
		c.Check(example, check.Matches, `(?s)package `+name+`_test\n.*\nfunc Example.*// Output:.*`)
		c.Check(strings.Contains(example, module+"internal"), check.Equals, false, check.Commentf("the example of %s", name))
	}
}

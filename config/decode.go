package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// decode stores v in out, and remembers where it was written. A null leaves
// the default, a mapping is merged into it, and a list replaces it.
func (d *document) decode(v *value, out reflect.Value, key string) error {
	if v.kind == null {
		return nil
	}
	at := d.at(v.line, key)
	d.places[key] = at
	switch {
	case out.Type() == reflect.TypeFor[json.RawMessage]():
		if v.kind != mapping {
			return at.errorf("found %s", v.kind).Fix(`write a mapping, with "key: value" on indented lines`)
		}
		data, err := json.Marshal(v.plain())
		if err != nil {
			return at.errorf("holds a number that is not finite").Fix("put quotes round it")
		}
		out.SetBytes(data)
	case out.Kind() == reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		return d.decode(v, out.Elem(), key)
	case out.Kind() == reflect.Slice:
		return d.decodeList(v, out, at)
	case out.Kind() == reflect.Struct, out.Kind() == reflect.Map:
		if v.kind != mapping {
			return at.errorf("found %s", v.kind).Fix(`write a mapping, with "key: value" on indented lines`)
		}
		if out.Kind() == reflect.Map {
			return d.decodeMap(v, out, key)
		}
		return d.decodeStruct(v, out, key)
	default:
		return d.decodeScalar(v, out, at)
	}
	return nil
}

func (d *document) decodeList(v *value, out reflect.Value, at place) error {
	if v.kind != list {
		return at.errorf("found %s", v.kind).Fix(`write a list, as ["a", "b"] or with "- " before each item`)
	}
	out.Set(reflect.MakeSlice(out.Type(), len(v.items), len(v.items)))
	for i, item := range v.items {
		key := fmt.Sprintf("%s[%d]", at.key, i)
		if item.kind == null && !d.arvados {
			return d.at(item.line, key).errorf("the item is empty").Fix(`remove it, or write "" for empty text`)
		}
		if err := d.decode(item, out.Index(i), key); err != nil {
			return err
		}
	}
	return nil
}

func (d *document) decodeMap(v *value, out reflect.Value, key string) error {
	out.Set(reflect.MakeMap(out.Type()))
	for _, item := range v.items {
		if item.kind == null && d.arvados {
			if out.Type().Elem().Kind() == reflect.Struct {
				d.warn(d.at(item.line, join(key, item.key)).errorf("Arvados ignores an entry with no value").Fix("write {} after it"))
			}
			continue
		}
		entry := reflect.New(out.Type().Elem()).Elem()
		if err := d.decode(item, entry, join(key, item.key)); err != nil {
			return err
		}
		out.SetMapIndex(reflect.ValueOf(item.key), entry)
	}
	return nil
}

func (d *document) decodeStruct(v *value, out reflect.Value, key string) error {
	known := keysOf(out.Type())
	for _, item := range v.items {
		if slices.Contains(known, item.key) {
			if err := d.decode(item, out.FieldByName(item.key), join(key, item.key)); err != nil {
				return err
			}
			continue
		}
		at := d.at(item.line, join(key, shown(item.key)))
		if !d.arvados {
			return at.errorf("unknown key").Fix("%s", d.suggest(item.key, known))
		}
		// Arvados has many keys that are not ours to judge.
		if i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, item.key) }); i >= 0 {
			d.warn(at.errorf("Arvados ignores a key in the wrong case").Fix("write %s", known[i]))
		}
	}
	return nil
}

func (d *document) warn(warning error) { d.warnings = append(d.warnings, warning) }

func join(parent, key string) string { return strings.TrimPrefix(parent+"."+key, ".") }

// keysOf returns the keys that a struct takes.
func keysOf(t reflect.Type) []string {
	var keys []string
	for field := range t.Fields() {
		if field.IsExported() && field.Tag.Get("config") != "-" {
			keys = append(keys, field.Name)
		}
	}
	return keys
}

// allKeys returns the full name of each key in a struct, sections included.
// The items of a list are written [] and the names in a map NAME.
func allKeys(t reflect.Type, parent string) []string {
	switch t.Kind() {
	case reflect.Pointer:
		return allKeys(t.Elem(), parent)
	case reflect.Slice:
		return allKeys(t.Elem(), parent+"[]")
	case reflect.Map:
		return allKeys(t.Elem(), parent+".NAME")
	case reflect.Struct:
		var all []string
		for _, key := range keysOf(t) {
			field, _ := t.FieldByName(key)
			all = append(append(all, join(parent, key)), allKeys(field.Type, join(parent, key))...)
		}
		return all
	}
	return nil
}

// suggest names the key that was probably meant: a near one among its
// siblings, else the same one in another section.
func (d *document) suggest(key string, siblings []string) string {
	bare := strings.NewReplacer("_", "", "-", "", ".", "").Replace(strings.ToLower(shown(key)))
	distance := func(k string) int { return levenshtein.ComputeDistance(bare, strings.ToLower(k)) }
	nearest := slices.MinFunc(siblings, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(bare)/3) {
		return "did you mean " + nearest + "?"
	}
	elsewhere := slices.DeleteFunc(allKeys(d.keys, ""), func(full string) bool {
		return distance(strings.ReplaceAll(full, ".", "")) > 0 && distance(full[strings.LastIndex(full, ".")+1:]) > 0
	})
	if len(elsewhere) > 0 {
		return "did you mean " + strings.Join(elsewhere, " or ") + "? Indent a key under its section"
	}
	if bare == "clusters" {
		return "in an Arvados file, write Clusters at the top level"
	}
	return "the nearest is " + nearest + ", and the keys here are " + strings.Join(siblings, ", ")
}

// plain returns the value in the form that encoding/json takes.
func (v *value) plain() any {
	switch v.kind {
	case list:
		items := make([]any, len(v.items))
		for i, item := range v.items {
			items[i] = item.plain()
		}
		return items
	case mapping:
		entries := map[string]any{}
		for _, item := range v.items {
			entries[item.key] = item.plain()
		}
		return entries
	}
	return v.scalar
}

// absolute reads a path as the author of the file meant it: ~ is their home,
// and a relative path starts beside the file.
func (d *document) absolute(path string) (string, error) {
	switch {
	case path == "" || filepath.IsAbs(path):
		return path, nil
	case path == "~" || strings.HasPrefix(path, "~/"):
		home, err := os.UserHomeDir()
		if err != nil {
			return "", advice.Errorf("cannot expand ~: %w", err).Fix("write the whole path")
		}
		return filepath.Join(home, path[1:]), nil
	case strings.ContainsAny(path[:1], "~$"):
		return "", advice.Errorf("only a leading ~/ is expanded").Fix("write the whole path")
	}
	return filepath.Abs(filepath.Join(filepath.Dir(d.file), path))
}

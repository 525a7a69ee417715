package config

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// Limits on a file. The largest real ones are some hundred kilobytes.
const (
	maxBytes = 4 << 20
	maxDepth = 64
	// maxValues counts values once aliases are expanded, and a long text as
	// one more for every bytesPerValue of it.
	maxValues     = 500_000
	bytesPerValue = 32
)

type kind string

const (
	null    kind = "nothing"
	text    kind = "text"
	number  kind = "a number"
	boolean kind = "true or false"
	list    kind = "a list"
	mapping kind = "a mapping"
)

// A value is a YAML node with its aliases expanded and its merges applied.
type value struct {
	kind kind
	line int
	key  string // Set if the value is in a mapping.
	// text is a scalar as it was written. scalar is what YAML 1.1 makes of
	// it: a string, a bool, or a Go number.
	text   string
	scalar any
	items  []*value // Of a list or a mapping.
}

// get returns the value at a path of keys, or nil if there is none or a null.
func (v *value) get(keys ...string) *value {
	if len(keys) == 0 {
		return v
	}
	for _, item := range v.items {
		if item.key == keys[0] && item.kind != null {
			return item.get(keys[1:]...)
		}
	}
	return nil
}

// A document is one parsed file.
type document struct {
	file string
	// arvados asks for Arvados's reading wherever ours is stricter or kinder.
	arvados  bool
	keys     reflect.Type // The struct that the file is read into.
	root     *value
	values   int
	places   places
	warnings []error
}

func parseDocument(file string, data []byte) (*document, error) {
	d := &document{file: file, keys: reflect.TypeFor[Config](), root: &value{kind: null}, places: places{"": {file: file}}}
	if len(data) > maxBytes {
		return nil, d.at(0, "").errorf("the file is over the limit of %d MiB", maxBytes>>20).Fix("is it the right one?")
	}
	stream := yaml.NewDecoder(bytes.NewReader(data))
	var first yaml.Node
	if err := stream.Decode(&first); errors.Is(err, io.EOF) {
		return d, nil
	} else if err != nil {
		return nil, d.syntaxError(data, err)
	}
	top := first.Content[0]
	for i := 0; top.Kind == yaml.MappingNode && i < len(top.Content); i += 2 {
		d.arvados = d.arvados || top.Content[i].Value == "Clusters"
	}
	for !d.arvados {
		var next yaml.Node
		if err := stream.Decode(&next); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, d.syntaxError(data, err)
		} else if next.Content[0].ShortTag() != "!!null" {
			return nil, d.at(next.Line, "").errorf("a second YAML document begins here").Fix(`remove the "---"`)
		}
	}
	var err error
	if d.root, err = d.expand(top, 0); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *document) at(line int, key string) place { return place{d.file, line, key} }

func (d *document) expand(n *yaml.Node, depth int) (*value, error) {
	if depth > maxDepth {
		return nil, d.at(n.Line, "").errorf("nested more than %d deep", maxDepth).Fix("does an anchor contain an alias of itself?")
	}
	if d.values += 1 + len(n.Value)/bytesPerValue; d.values > maxValues {
		return nil, d.at(n.Line, "").errorf("the file expands to more than %d values", maxValues).Fix("use fewer aliases")
	}
	switch n.Kind {
	case yaml.AliasNode:
		return d.expand(n.Alias, depth)
	case yaml.MappingNode:
		return d.expandMapping(n, depth)
	case yaml.SequenceNode:
		v := &value{kind: list, line: n.Line}
		for _, child := range n.Content {
			item, err := d.expand(child, depth+1)
			if err != nil {
				return nil, err
			}
			v.items = append(v.items, item)
		}
		return v, nil
	}
	return d.resolve(n)
}

// expandMapping settles equal keys. For Arvados the last one wins, even if it
// comes from a merge. In our file a written key beats a merged one, as YAML
// specifies, and writing one twice is a mistake.
func (d *document) expandMapping(n *yaml.Node, depth int) (*value, error) {
	v := &value{kind: mapping, line: n.Line}
	index, written := map[string]int{}, map[string]int{}
	set := func(item *value) {
		if i, ok := index[item.key]; ok {
			v.items[i] = item
		} else {
			index[item.key] = len(v.items)
			v.items = append(v.items, item)
		}
	}
	for pair := range slices.Chunk(n.Content, 2) {
		key, err := d.expand(pair[0], depth+1)
		if err != nil {
			return nil, err
		}
		item, err := d.expand(pair[1], depth+1)
		if err != nil {
			return nil, err
		}
		switch {
		case pair[0].ShortTag() == "!!merge":
			sources := []*value{item}
			if item.kind == list {
				sources = item.items
			}
			for _, source := range slices.Backward(sources) {
				if source.kind != mapping {
					return nil, d.at(key.line, "<<").errorf("only mappings can be merged").Fix("write <<: *NAME, where &NAME marks one")
				}
				for _, merged := range source.items {
					if d.arvados || written[merged.key] == 0 {
						set(merged)
					}
				}
			}
		case key.kind == list || key.kind == mapping:
			return nil, d.at(key.line, "").errorf("a key cannot be %s", key.kind).Fix("put quotes round text that begins with [ or {")
		case written[key.text] != 0 && !d.arvados:
			return nil, d.at(key.line, shown(key.text)).errorf("already set on line %d", written[key.text]).Fix("keep one of the two")
		default:
			item.key, item.line, written[key.text] = key.text, key.line, key.line
			set(item)
		}
	}
	return v, nil
}

var booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"true": true, "True": true, "TRUE": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
	"false": false, "False": false, "FALSE": false,
}

// resolve reads a scalar as YAML 1.1 does.
func (d *document) resolve(n *yaml.Node) (*value, error) {
	v := &value{kind: text, line: n.Line, text: n.Value, scalar: n.Value}
	truth, isBoolean := booleans[n.Value]
	switch tag := n.ShortTag(); {
	case isBoolean && (n.Style == 0 || tag == "!!bool"):
		v.kind, v.scalar = boolean, truth
	case tag == "!!null":
		v.kind, v.text, v.scalar = null, "", nil
	case tag == "!!int" || tag == "!!float":
		v.kind, v.scalar = number, nil
		if n.Decode(&v.scalar) != nil {
			return nil, d.at(n.Line, "").errorf("the value is not what its tag %s says", tag).Fix("remove the tag")
		}
	}
	return v, nil
}

var (
	yamlError     = lazy.Regexp(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	pastedSpace   = lazy.Regexp(`(?m)(^ *|[:-])\x{a0}`)
	unknownAnchor = lazy.Regexp(`^unknown anchor '(.*)' referenced`)
)

// syntaxError adds the fix to the parser's words, and the line where it gives none.
func (d *document) syntaxError(data []byte, err error) error {
	m := yamlError().FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(m[1])
	problem, fix := m[2], "check the indentation, quotes and brackets from this line on"
	lineOf := func(offset int) int { return 1 + bytes.Count(data[:max(0, offset)], []byte("\n")) }
	switch anchor := unknownAnchor().FindStringSubmatch(problem); {
	case anchor != nil:
		// The name is not repeated: it may be a password that begins with *.
		line = lineOf(bytes.Index(data, []byte("*"+anchor[1])))
		problem, fix = "an alias has no anchor before it", "define the anchor, or put quotes round text that begins with *"
	case strings.Contains(problem, "UTF-8") || strings.Contains(problem, "control characters"):
		line = lineOf(bytes.IndexFunc(data, func(r rune) bool {
			return r == utf8.RuneError || r < ' ' && !strings.ContainsRune("\t\r\n", r)
		}))
		fix = "save the file as plain UTF-8 text"
	case pastedSpace().Match(data):
		line = lineOf(pastedSpace().FindIndex(data)[0])
		fix = "this line has a no-break space, as pasted text may; type a plain one"
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("```")):
		fix = "remove the lines that begin with ```"
	case strings.Contains(problem, "tab character"):
		fix = "indent with spaces"
	case strings.Contains(problem, "cannot start any token"):
		fix = `indent with spaces, not tabs, and put quotes round text that begins with % or @, as in "%U"`
	case strings.Contains(problem, "mapping values are not allowed"):
		fix = `check the indentation and the line before, and put quotes round text that holds ": "`
	}
	return d.at(max(1, line), "").errorf("invalid YAML: %s", problem).Fix("%s", fix)
}

var keyWord = lazy.Regexp(`^[\pL\pN_./-]{0,40}`)

// shown cuts a key down to its first word. A slip like "Token:abc" makes a
// secret part of a key.
func shown(key string) string {
	if word := keyWord().FindString(key); word != key {
		return word + "..."
	}
	return key
}

package arvadostest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// value is a cell that can be compared: a text, a number or time, or null.
type value struct {
	text   string
	number int64
	null   bool
}

func (v value) compare(w value) int {
	return cmp.Or(cmp.Compare(v.number, w.number), strings.Compare(v.text, w.text))
}

type columnType int

const (
	textColumn columnType = iota
	numberColumn
	timeColumn
	jsonColumn // Its value's text is JSON, and it cannot be compared.
)

type column struct {
	typ columnType
	of  func(*row) value
}

var columns = func() map[string]column {
	optional := func(s string) value { return value{text: s, null: s == ""} }
	all := map[string]column{
		"uuid":           {textColumn, func(r *row) value { return value{text: r.UUID} }},
		"state":          {textColumn, func(r *row) value { return value{text: string(r.State)} }},
		"locked_by_uuid": {textColumn, func(r *row) value { return optional(r.LockedBy) }},
		"priority":       {numberColumn, func(r *row) value { return value{number: r.Priority} }},
		"lock_count":     {numberColumn, func(r *row) value { return value{number: int64(r.LockCount)} }},
		"created_at":     {timeColumn, func(r *row) value { return value{number: r.created} }},
		"modified_at":    {timeColumn, func(r *row) value { return value{number: r.modified} }},
		"runtime_status": {jsonColumn, func(r *row) value { return value{text: r.RuntimeStatus} }},
		"auth_uuid": {textColumn, func(r *row) value {
			return value{text: strings.Replace(r.UUID, "dz642", "gj3su", 1), null: !r.held()}
		}},
		"exit_code": {numberColumn, func(r *row) value {
			if r.ExitCode == nil {
				return value{null: true}
			}
			return value{number: int64(*r.ExitCode)}
		}},
	}
	all["started_at"] = column{timeColumn, func(r *row) value { return value{number: r.started, null: r.started == 0} }}
	all["runtime_user_uuid"] = column{textColumn, func(r *row) value {
		return value{text: fmt.Sprintf("%s-tpzed-%015d", r.UUID[:5], r.user)}
	}}
	for _, name := range []string{"owner_uuid", "modified_by_user_uuid"} {
		all[name] = column{textColumn, func(r *row) value { return value{text: r.UUID[:5] + "-tpzed-000000000000000"} }}
	}
	for _, name := range []string{"container_image", "environment", "mounts", "runtime_constraints", "scheduling_parameters"} {
		all[name] = column{jsonColumn, func(r *row) value { return value{text: string(r.fields[name])} }}
	}
	for name, text := range fixedColumns {
		all[name] = column{jsonColumn, func(*row) value { return value{text: text} }}
	}
	return all
}()

// fixedColumns are of no use to a dispatcher, but give records their real size.
var fixedColumns = map[string]string{
	"etag": `"a302gtfo4j00sqjqp2n73uhjp"`, "command": `["echo","hi"]`, "cwd": `"/"`, "output_path": `"/out"`,
	"finished_at": "null", "log": "null", "output": "null", "progress": "null",
	"gateway_address": "null", "output_glob": "[]", "runtime_auth_scopes": `["all"]`,
	"interactive_session_started": "false", "output_storage_classes": `["default"]`, "output_properties": "{}",
	"cost": "0.0", "subrequests_cost": "0.0", "service": "false", "published_ports": "{}",
}

var allColumns = slices.Sorted(maps.Keys(columns))

// selection checks a select parameter, and returns the columns that it names.
func selection(param string) ([]string, error) {
	if param == "" {
		return allColumns, nil
	}
	var names []string
	if err := json.Unmarshal([]byte(param), &names); err != nil {
		return nil, argumentError("Invalid value for select parameter")
	}
	if len(names) == 0 {
		return nil, argumentError("Attribute selection list cannot be empty")
	}
	for _, name := range names {
		if _, known := columns[name]; !known {
			return nil, argumentError("Invalid attribute '%s' of Container in select parameter", name)
		}
	}
	return names, nil
}

func argumentError(format string, args ...any) error {
	return invalid("#<ArgumentError: "+format+">", args...)
}

// appendRecord encodes the named columns of a row.
func appendRecord(b []byte, r *row, names []string, withKind bool) []byte {
	b = append(b, '{')
	if withKind {
		b = append(b, `"kind":"arvados#container",`...)
	}
	for _, name := range names {
		b = append(append(append(b, '"'), name...), `":`...)
		c := columns[name]
		switch v := c.of(r); {
		case v.null:
			b = append(b, "null"...)
		case c.typ == textColumn:
			b = append(append(append(b, '"'), v.text...), '"')
		case c.typ == numberColumn:
			b = strconv.AppendInt(b, v.number, 10)
		case c.typ == timeColumn:
			b = time.UnixMicro(v.number).UTC().AppendFormat(b, `"2006-01-02T15:04:05.000000000Z"`)
		default:
			b = append(b, v.text...)
		}
		b = append(b, ',')
	}
	b[len(b)-1] = '}'
	return b
}

// filter is one condition of a list request.
type filter struct {
	name, op string
	operands []value
	matches  func(*row) bool
}

var comparisons = map[string]func(order int) bool{
	"=":  func(o int) bool { return o == 0 },
	"<":  func(o int) bool { return o < 0 },
	"<=": func(o int) bool { return o <= 0 },
	">":  func(o int) bool { return o > 0 },
	">=": func(o int) bool { return o >= 0 },
}

func parseFilter(name, op string, operand any) (filter, error) {
	f := filter{name: name, op: op}
	c, err := filterColumn(name)
	if err != nil {
		return f, err
	}
	isSet := op == "in" || op == "not in"
	list, isList := operand.([]any)
	switch {
	case op == "exists":
		f.matches = func(r *row) bool { return c.of(r).null == (operand == false) }
		return f, nil
	case comparisons[op] == nil && !isSet && op != "!=" && op != "like":
		return f, argumentError("Invalid operator '%s'", op)
	case isSet != isList:
		return f, argumentError("Invalid operand type for operator '%s'", op)
	case !isList:
		list = []any{operand}
	}
	set := make(map[value]bool, len(list))
	for _, item := range list {
		v, err := c.parse(item, isSet)
		if err != nil {
			return f, err
		}
		if !set[v] {
			set[v] = true
			f.operands = append(f.operands, v)
		}
	}
	switch holds := comparisons[op]; op {
	case "=", "in":
		f.matches = func(r *row) bool { return set[c.of(r)] }
	case "!=", "not in":
		f.matches = func(r *row) bool { return !set[c.of(r)] }
	case "like":
		wildcards := strings.NewReplacer("%", ".*", "_", ".")
		pattern, err := regexp.Compile("(?s)^" + wildcards.Replace(regexp.QuoteMeta(f.operands[0].text)) + "$")
		if err != nil {
			return f, argumentError("Invalid operand")
		}
		f.matches = func(r *row) bool { v := c.of(r); return !v.null && pattern.MatchString(v.text) }
	default:
		f.matches = func(r *row) bool { v := c.of(r); return !v.null && holds(v.compare(f.operands[0])) }
	}
	return f, nil
}

func filterColumn(name string) (column, error) {
	base, key, nested := strings.Cut(name, ".")
	c, known := columns[base]
	switch {
	case nested && base == "runtime_status":
		return column{textColumn, func(r *row) value {
			var status object
			_ = unmarshal([]byte(r.RuntimeStatus), &status) // It was checked when written.
			text, _ := status[key].(string)
			return value{text: text, null: status[key] == nil}
		}}, nil
	case nested:
		return c, argumentError("Invalid attribute '%s' for subproperty filter", base)
	case !known || c.typ == jsonColumn:
		return c, argumentError("Invalid attribute '%s' in filter", name)
	}
	return c, nil
}

// parse reads an operand. A number may be a string, except in a set.
func (c column) parse(operand any, inSet bool) (value, error) {
	text, isText := operand.(string)
	if number, ok := operand.(json.Number); ok {
		text = number.String()
	}
	switch {
	case operand == nil:
		return value{null: true}, nil
	case c.typ == textColumn && isText:
		return value{text: text}, nil
	case c.typ == numberColumn && (!isText || !inSet):
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return value{number: n}, nil
		}
	case c.typ == timeColumn:
		if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return value{number: t.UnixMicro()}, nil
		}
	}
	return value{}, argumentError("Invalid operand '%v'", operand)
}

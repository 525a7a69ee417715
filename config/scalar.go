package config

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

func (d *document) decodeScalar(v *value, out reflect.Value, at place) error {
	if v.kind == list || v.kind == mapping {
		return at.errorf(`found %s; write a single value, in quotes if it holds ": " or begins with [ or {`, v.kind)
	}
	read := ourScalar
	if d.arvados {
		read = arvadosScalar
	}
	x, err := read(v, out.Interface())
	if err != nil {
		return at.errorf("%w", err)
	}
	if x == int64(0) && v.kind == text && strings.Trim(v.text, "0123456789.") == "" && strings.Trim(v.text, "0.") != "" {
		d.warnf(at, "Arvados reads a quoted number with no unit as 0; remove the quotes or add a unit")
	}
	out.Set(reflect.ValueOf(x).Convert(out.Type()))
	return nil
}

var (
	errNotBoolean = errors.New("write true or false, without quotes")
	errNegative   = errors.New("cannot be negative; write 0 or more")
)

// ourScalar reads v as a value of the same type as like. What counts is the
// text, with or without quotes.
func ourScalar(v *value, like any) (any, error) {
	switch like.(type) {
	case bool:
		truth, ok := booleans[v.text]
		if !ok {
			return nil, errNotBoolean
		}
		return truth, nil
	case int:
		n, err := strconv.ParseInt(strings.ReplaceAll(v.text, "_", ""), 10, 32)
		if err != nil {
			return nil, fmt.Errorf("cannot read %.40q; write a whole number below two billion, such as 1000", v.text)
		} else if n < 0 {
			return nil, errNegative
		}
		return int(n), nil
	case float64:
		x, err := strconv.ParseFloat(v.text, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return nil, fmt.Errorf("cannot read %.40q; write a number, such as 2.5", v.text)
		} else if x < 0 {
			return nil, errNegative
		}
		return x, nil
	case int64:
		return units.ParseSize(v.text)
	case time.Duration:
		return units.ParseDuration(v.text)
	}
	if strings.ContainsRune(v.text, 0) {
		return nil, errors.New("holds a NUL character; remove it")
	}
	return v.text, nil
}

// arvadosScalar reads v as Arvados reads a value of the same type as like.
// What counts is the type that YAML 1.1 gives it.
func arvadosScalar(v *value, like any) (any, error) {
	switch like.(type) {
	case bool:
		if v.kind != boolean {
			return nil, errNotBoolean
		}
		return v.scalar, nil
	case int:
		n, ok := v.integer()
		if !ok {
			return nil, fmt.Errorf("cannot read %.40q; write a whole number, without quotes", v.text)
		}
		return int(n), nil
	case float64:
		if v.kind != number {
			return nil, fmt.Errorf("cannot read %.40q; write a number, without quotes", v.text)
		}
		return v.scalar, nil
	case int64:
		return arvadosSize(v)
	case time.Duration:
		if n, ok := v.integer(); ok && n == 0 {
			return time.Duration(0), nil
		}
		span, err := time.ParseDuration(v.text)
		if err != nil {
			return nil, fmt.Errorf("cannot read %.40q as a time; Arvados takes the units h, m, s and ms, as in 90s or 1h30m", v.text)
		}
		return span, nil
	}
	if v.kind != text {
		return nil, fmt.Errorf("YAML reads this as %s, and Arvados wants text; put quotes round it", v.kind)
	}
	return v.text, nil
}

// integer returns a number that is whole, however it was written.
func (v *value) integer() (int64, bool) {
	switch x := v.scalar.(type) {
	case int:
		return int64(x), true
	case int64:
		return x, true
	case float64:
		return int64(x), x == math.Trunc(x) && math.Abs(x) < 1<<63
	}
	return 0, false
}

var sizePattern = regexp.MustCompile(`^(-?\d{1,30}(?:\.\d{1,30})?(?:[eE][-+]?\d{1,2})?) *(?:([KMGTPE])(i?))?(B?)$`)

// arvadosSize reads K, M, G and so on as powers of 1000, unlike LSF.
func arvadosSize(v *value) (int64, error) {
	if n, ok := v.integer(); ok {
		return n, nil
	}
	m := sizePattern.FindStringSubmatch(v.text)
	if m == nil || v.kind != text {
		return 0, fmt.Errorf("cannot read %.40q as a size; Arvados takes whole bytes, or a unit in this exact case: 512MiB, 1.5GB", v.text)
	}
	digits, prefix, binary := m[1], m[2], m[3] == "i"
	if digits == v.text {
		return 0, nil
	}
	size, _ := new(big.Rat).SetString(digits)
	base := big.NewRat(1000, 1)
	if binary {
		base.SetInt64(1024)
	}
	for range strings.Index(" KMGTPE", prefix) {
		size.Mul(size, base)
	}
	whole := new(big.Int).Quo(size.Num(), size.Denom())
	if !whole.IsInt64() {
		return 0, fmt.Errorf("%.40q is too large; write less than 8EiB", v.text)
	}
	return whole.Int64(), nil
}

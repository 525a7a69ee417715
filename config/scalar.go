package config

import (
	"errors"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

func (d *document) decodeScalar(v *value, out reflect.Value, at place) error {
	if v.kind == list || v.kind == mapping {
		return at.errorf("found %s", v.kind).Fix(`write a single value, in quotes if it holds ": " or begins with [ or {`)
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
		d.warn(at.errorf("Arvados reads a quoted number with no unit as 0").Fix("remove the quotes or add a unit"))
	}
	out.Set(reflect.ValueOf(x).Convert(out.Type()))
	return nil
}

var (
	errNotBoolean = errors.New("write true or false, without quotes")
	errNegative   = advice.Errorf("cannot be negative").Fix("write 0 or more")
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
			return nil, advice.Errorf("cannot read %.40q", v.text).Fix("write a whole number below two billion, such as 1000")
		} else if n < 0 {
			return nil, errNegative
		}
		return int(n), nil
	case float64:
		x, err := strconv.ParseFloat(v.text, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return nil, advice.Errorf("cannot read %.40q", v.text).Fix("write a number, such as 2.5")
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
		return nil, advice.Errorf("holds a NUL character").Fix("remove it")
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
			return nil, advice.Errorf("cannot read %.40q", v.text).Fix("write a whole number, without quotes")
		}
		return int(n), nil
	case float64:
		if v.kind != number {
			return nil, advice.Errorf("cannot read %.40q", v.text).Fix("write a number, without quotes")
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
			return nil, advice.Errorf("cannot read %.40q as a time", v.text).Fix("Arvados takes the units h, m, s and ms, as in 90s or 1h30m")
		}
		return span, nil
	}
	if v.kind != text {
		return nil, advice.Errorf("YAML reads this as %s, and Arvados wants text", v.kind).Fix("put quotes round it")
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

var sizePattern = lazy.Regexp(`^(-?\d{1,30}(?:\.\d{1,30})?(?:[eE][-+]?\d{1,2})?) *(?:([KMGTPE])(i?))?(B?)$`)

// arvadosSize reads K, M, G and so on as powers of 1000, unlike LSF.
func arvadosSize(v *value) (int64, error) {
	if n, ok := v.integer(); ok {
		return n, nil
	}
	m := sizePattern().FindStringSubmatch(v.text)
	if m == nil || v.kind != text {
		return 0, advice.Errorf("cannot read %.40q as a size", v.text).Fix("Arvados takes whole bytes, or a unit in this exact case: 512MiB, 1.5GB")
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
		return 0, advice.Errorf("%.40q is too large", v.text).Fix("write less than 8EiB")
	}
	return whole.Int64(), nil
}

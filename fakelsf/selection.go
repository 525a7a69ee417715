package fakelsf

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// expression is a compiled select[] section, or a part of one.
type expression func(*host) number

// number is a value in an expression, where zero is false.
type number float64

func (n number) holds() bool { return n != 0 }

func truthOf(b bool) number {
	if b {
		return 1
	}
	return 0
}

func constant(n number) expression { return func(*host) number { return n } }

const (
	hostType   = "X86_64"
	hostModel  = "Intel_E5"
	maxNesting = 100
)

var (
	selectToken     = lazy.Regexp(`'[^']*'|"[^"]*"|[\w.]+|&&|\|\||[<>=!]=|\S`)
	dependencyToken = lazy.Regexp(`'[^']*'|"[^"]*"|[\w.*-]+(?:\[[^\]]*\])?|&&|\|\||\S`)
)

// operators are the binary operators, those that bind loosest first.
var operators = []map[string]func(a, b number) number{
	{"||": func(a, b number) number { return truthOf(a.holds() || b.holds()) }},
	{"&&": func(a, b number) number { return truthOf(a.holds() && b.holds()) }},
	{
		"==": func(a, b number) number { return truthOf(a == b) },
		"=":  func(a, b number) number { return truthOf(a == b) },
		"!=": func(a, b number) number { return truthOf(a != b) },
		"<":  func(a, b number) number { return truthOf(a < b) },
		"<=": func(a, b number) number { return truthOf(a <= b) },
		">":  func(a, b number) number { return truthOf(a > b) },
		">=": func(a, b number) number { return truthOf(a >= b) },
	},
	{"+": func(a, b number) number { return a + b }, "-": func(a, b number) number { return a - b }},
	{"*": func(a, b number) number { return a * b }, "/": func(a, b number) number { return a / b }},
}

// sizes are the resources that are counted in the site's unit; here in MiB.
var sizes = map[string]func(*host) int64{
	"mem":    func(h *host) int64 { return h.MemoryMiB - h.memory },
	"tmp":    func(h *host) int64 { return h.ScratchMiB - h.scratch },
	"maxmem": func(h *host) int64 { return h.MemoryMiB },
	"maxtmp": func(h *host) int64 { return h.ScratchMiB },
	"swp":    func(*host) int64 { return swapMiB },
	"maxswp": func(*host) int64 { return swapMiB },
}

const swapMiB = 4000

var counts = map[string]expression{
	"ncpus":    func(h *host) number { return number(h.CPUs) },
	"maxslots": func(h *host) number { return number(h.CPUs) },
	"slots":    func(h *host) number { return number(h.CPUs - h.slots) },
	"ngpus":    func(h *host) number { return number(h.GPUs) },
	"ut":       func(h *host) number { return number(h.slots) / number(h.CPUs) },
	"r15s":     func(h *host) number { return number(h.slots) },
	"r1m":      func(h *host) number { return number(h.slots) },
	"r15m":     func(h *host) number { return number(h.slots) },
}

// parser reads the expressions of select[] and of bsub -w.
type parser struct {
	cluster *Cluster
	tokens  []string
	leaf    func(token string) expression // Reads what is not an operator.
	depth   int
	problem string
}

func (c *Cluster) parseSelection(text string) (expression, error) {
	p := &parser{cluster: c, tokens: selectToken().FindAllString(text, -1)}
	p.leaf = p.hostProperty
	if e := p.parse(); p.problem == "" {
		return e, nil
	}
	return nil, words("Error in select section: " + p.problem)
}

func (p *parser) parse() expression {
	e := p.binary(0)
	if len(p.tokens) > 0 {
		p.fail(`Unexpected "` + p.peek() + `"`)
	}
	return e
}

func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) next() string {
	token := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return token
}

func (p *parser) expect(token string) {
	if p.next() != token {
		p.fail(`Expected "` + token + `"`)
	}
}

// fail keeps the first problem and ends the parse.
func (p *parser) fail(why string) expression {
	p.problem, p.tokens = cmp.Or(p.problem, why), nil
	return constant(0)
}

func (p *parser) binary(level int) expression {
	if level == len(operators) {
		return p.operand()
	}
	e := p.binary(level + 1)
	for operators[level][p.peek()] != nil {
		left, apply := e, operators[level][p.next()]
		right := p.binary(level + 1)
		e = func(h *host) number { return apply(left(h), right(h)) }
	}
	return e
}

func (p *parser) operand() expression {
	if p.depth++; p.depth > maxNesting {
		return p.fail("Nested too deeply")
	}
	defer func() { p.depth-- }()
	token := p.next()
	switch token {
	case "":
		return p.fail("Expected a value")
	case "(":
		defer p.expect(")")
		return p.binary(0)
	case "!":
		e := p.operand()
		return func(h *host) number { return truthOf(!e(h).holds()) }
	case "-":
		e := p.operand()
		return func(h *host) number { return -e(h) }
	}
	return p.leaf(token)
}

func (p *parser) hostProperty(token string) expression {
	c := p.cluster
	switch token {
	case "defined":
		p.expect("(")
		defer p.expect(")")
		return p.resource(p.next())
	case "hname":
		return p.equality(func(h *host, name string) bool { return h.Name == name })
	case "type":
		return p.equality(func(_ *host, name string) bool { return name == "any" || name == "local" || name == hostType })
	case "model":
		return p.equality(func(_ *host, name string) bool { return name == "any" || name == "local" || name == hostModel })
	}
	if mib, ok := c.parseSize(token, c.opts.Unit); ok {
		return constant(number(mib / unitMiB(c.opts.Unit)))
	}
	return p.resource(token)
}

func (p *parser) equality(equal func(h *host, value string) bool) expression {
	op, value := p.next(), strings.Trim(p.next(), `'"`)
	if op != "==" && op != "=" && op != "!=" || value == "" {
		return p.fail("Expected a comparison with a string")
	}
	return func(h *host) number { return truthOf(equal(h, value) != (op == "!=")) }
}

func (p *parser) resource(name string) expression {
	if size, unit := sizes[name], unitMiB(p.cluster.opts.Unit); size != nil {
		return func(h *host) number { return number(float64(size(h)) / unit) }
	}
	if count := counts[name]; count != nil {
		return count
	}
	has := func(h *host) bool { return slices.Contains(h.Resources, name) }
	if !slices.ContainsFunc(p.cluster.hosts, has) {
		return p.fail(`Unknown resource "` + name + `"`)
	}
	return func(h *host) number { return truthOf(has(h)) }
}

package manual

import (
	"regexp"
	"slices"
	"strings"

	"gopkg.in/check.v1"
)

var (
	// separator is what ends one command and may begin another.
	separator  = regexp.MustCompile(`[|;&()]| -- | #.*`)
	invocation = regexp.MustCompile(`(?m)^ *(?:\$ |sudo (?:-i )?|nohup |exec )*(?:\S*bin/)?(make|lsf-dispatch|kube-dispatch|fakelsf|fakectl) (.*)`)
	quoted     = regexp.MustCompile(`'[^'\n]*'|"[^"\n]*"`)
	target     = regexp.MustCompile(`(?m)^([a-z][\w-]*):`)
	flagRow    = regexp.MustCompile("(?m)^\\| `(--[a-z][a-z-]*)")
	plainWord  = regexp.MustCompile(`^[a-z][a-z/-]*$`)
)

// vocabulary holds each make target, command and flag, as in "lsf-dispatch
// submit --cpus". What a flag maps to says whether it takes a value.
type vocabulary map[string]string

// readVocabulary trusts the baseline, which package compat compares with the code.
func readVocabulary(c *check.C) vocabulary {
	v := vocabulary{}
	for line := range strings.Lines(read(c, "internal/compat/baseline/commands.txt")) {
		name, detail, _ := strings.Cut(strings.TrimSpace(line), ": ")
		v[name] = detail
	}
	for _, file := range glob(c, "Makefile", "mk/*.mk") {
		for _, m := range target.FindAllStringSubmatch(read(c, file), -1) {
			v["make "+m[1]] = ""
		}
	}
	for _, dir := range glob(c, "cmd/*") {
		v["make bin/"+strings.TrimPrefix(dir, "cmd/")] = ""
	}
	return v
}

// has reports whether some name satisfies match.
func (v vocabulary) has(match func(name string) bool) bool {
	for name := range v {
		if match(name) {
			return true
		}
	}
	return false
}

// unknown returns the commands and flags that a page shows and that do not exist.
func (v vocabulary) unknown(p page) (names []string) {
	code := slices.Concat(p.blocks("sh"), p.blocks("console"))
	for _, m := range span.FindAllStringSubmatch(p.prose(), -1) {
		code = append(code, strings.ReplaceAll(m[1], "\n", " "))
	}
	text := quoted.ReplaceAllString(strings.ReplaceAll(strings.Join(code, "\n"), "\\\n", " "), "TEXT")
	for _, m := range invocation.FindAllStringSubmatch(separator.ReplaceAllString(text, "\n"), -1) {
		names = append(names, v.unknownIn(m[1], strings.Fields(m[2]))...)
	}
	for _, m := range flagRow.FindAllStringSubmatch(p.prose(), -1) {
		if !v.has(func(name string) bool { return strings.HasSuffix(name, " "+m[1]) }) {
			names = append(names, m[1])
		}
	}
	return names
}

func (v vocabulary) unknownIn(program string, args []string) (names []string) {
	command := program
	for i := 0; i < len(args); i++ {
		word, _, hasValue := strings.Cut(args[i], "=")
		isFlag := len(word) > 1 && word[0] == '-'
		if isFlag && len(word) > 2 {
			word = "--" + strings.TrimLeft(word, "-")
		}
		detail, known := v[command+" "+word]
		switch {
		case word == "--help", word == "help", word == "--", program == "make" && (isFlag || hasValue):
		case isFlag && known:
			if detail == "takes a value" && !hasValue {
				i++
			}
		case known && program != "make":
			command += " " + word
		case !known && (isFlag || command == program && plainWord.MatchString(word)):
			return append(names, command+" "+word)
		}
	}
	return names
}

func (*Suite) TestCommandsExist(c *check.C) {
	v := readVocabulary(c)
	for _, p := range pages(c) {
		c.Check(v.unknown(p), check.HasLen, 0, check.Commentf("in %s", p.name))
	}
}

func (*Suite) TestUnknownCommandsAreFound(c *check.C) {
	c.Check(readVocabulary(c).unknown(page{text: "```sh\n" +
		"make install PREFIX=/opt; make tset\n" +
		"id=$(lsf-dispatch -config f submit --name 'a --b' \\\n  --cores 4)\n" +
		"fakelsf run --no-exec -- lsf-dispatch serve --standalone\n" +
		"systemctl enable --now lsf-dispatch --user\n```\n" +
		"`sudo kube-dispatch sumbit`, `bin/fakelsf run --hosts a`, `lsf-dispatch submit -- ls --all`\n" +
		"| `--cpus N` | `fakectl reset` |\n| `--turbo` | |",
	}), check.DeepEquals, []string{
		"make tset", "lsf-dispatch submit --cores", "kube-dispatch sumbit", "fakelsf run --hosts", "fakectl reset", "--turbo",
	})
}

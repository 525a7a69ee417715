package placeholder

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shell"
)

var (
	// plainText means nothing to any shell, wherever it stands in a word.
	plainText = regexp.MustCompile(`^[\pL\pM\pN_./+:@%-]+$`)
	// A shell takes a number that starts with 0 for octal.
	wholeNumber = regexp.MustCompile(`^-?(?:0|[1-9]\d{0,17})$`)

	// rereaders hand their arguments to a shell whose quoting we cannot see, or
	// read them as the names of variables, in which bash runs commands.
	rereaders = []string{"ssh", "su", "sg", "watch", "parallel", "bsub", "lsrun", "blaunch", "trap", "alias", "csh", "tcsh", "fish", "read", "unset"}
	awks      = []string{"awk", "gawk", "mawk", "nawk"}

	awkEscaper      = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	awkValueEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	// awkToken is a string, a comment, or a regular expression after what may lead to one.
	awkToken        = regexp.MustCompile(`"(?:\\.|[^"\\])*"|#.*|(?:^|[(,~{};!&|=\n])\s*/(?:\\.|[^/\\])*/`)
	awkRunsCommands = regexp.MustCompile(`\bsystem\b|[^|]\|[^|]`)
	awkAssignment   = regexp.MustCompile(`^(?:-v)?[A-Za-z_]\w*=`)
)

// onlyPlain takes only cells that need no quoting. where names the place.
func (s *slot) onlyPlain(where string) {
	s.check(func(cell string) error {
		if !plainText.MatchString(cell) {
			return fmt.Errorf("and %s only letters, digits and _./+:@%%- are safe; pass it in a variable, as with --env NAME=%s", where, s.written)
		}
		return nil
	})
}

func (s *slot) onlyWholeNumbers() {
	s.check(func(cell string) error {
		if !wholeNumber.MatchString(cell) {
			return errors.New("and the shell counts with it, so it must be a whole number with no leading 0")
		}
		return nil
	})
}

func (c *Compiler) onlyPlain(where string, marked ...string) {
	for _, s := range c.marks(strings.Join(marked, " ")) {
		s.onlyPlain(where)
	}
}

// studyArguments encodes the cells in those arguments that their program reads
// as code. depth counts the shells that have read them already.
func (c *Compiler) studyArguments(args []string, depth int) error {
	if len(args) == 0 {
		return nil
	}
	if args[0] == "eval" {
		return c.studyCommand(strings.Join(args[1:], " "), depth+1)
	}
	// A program such as env or timeout runs one that is named later on.
	programs := args[:1]
	if shell.Launches(args[0]) && !shell.IsShell(args[0]) {
		programs = args
	}
	for i, program := range programs {
		switch name := path.Base(program); {
		case slices.Contains(rereaders, name):
			c.onlyPlain("among the arguments of "+name, args[i+1:]...)
			return nil
		case slices.Contains(awks, name):
			c.studyAwk(args[i+1:])
			return nil
		}
	}
	if i := shell.CommandArgument(args); i >= 0 {
		return c.studyCommand(args[i], depth+1)
	}
	return nil
}

// studyAwk escapes the cells that awk would read escapes in: those in its
// program's strings, and in the values of its variables.
func (c *Compiler) studyAwk(args []string) {
	hasProgram := false
	for i, arg := range args {
		option := ""
		if i > 0 {
			option = args[i-1]
		}
		switch {
		case option == "-f" || strings.HasPrefix(arg, "-f"):
			hasProgram = true
		case awkAssignment.MatchString(arg) && (option == "-v" || arg[0] == '-' || hasProgram):
			for before, s := range c.marks(arg) {
				s.encode(awkValueEscaper.Replace)
				s.closeEscape(before, `\`)
			}
		case !hasProgram && option != "-F" && option != "-v" && !strings.HasPrefix(arg, "-"):
			hasProgram = true
			c.studyAwkProgram(arg)
		}
	}
}

func (c *Compiler) studyAwkProgram(program string) {
	outside := awkToken.ReplaceAllStringFunc(program, func(token string) string {
		if token[0] != '"' {
			return token
		}
		for before, s := range c.marks(token) {
			s.encode(awkEscaper.Replace)
			s.closeEscape(before, `\`)
		}
		return ""
	})
	c.onlyPlain(`in awk's code, outside its "strings",`, outside)
	if awkRunsCommands.MatchString(awkToken.ReplaceAllString(program, "")) {
		c.onlyPlain("in an awk program that runs commands", program)
	}
}

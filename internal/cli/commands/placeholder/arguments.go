package placeholder

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

var (
	// plainText means nothing to any shell, wherever it stands in a word.
	plainText = lazy.Regexp(`^[\pL\pM\pN_./+:@%-]+$`)
	// A shell takes a number that starts with 0 for octal.
	wholeNumber = lazy.Regexp(`^-?(?:0|[1-9]\d{0,17})$`)

	// rereaders hand their arguments or their input to a shell whose quoting we cannot see.
	rereaders = []string{"ssh", "su", "sg", "runuser", "watch", "parallel", "bsub", "lsrun", "blaunch", "csh", "tcsh", "fish"}
	// rereadingBuiltins do so too, or read their arguments as the names of variables, in which bash runs commands.
	rereadingBuiltins = []string{"trap", "alias", "read", "unset"}
	awks              = []string{"awk", "gawk", "mawk", "nawk"}

	// commandOption is how most programs are given a command to run.
	commandOption = lazy.Regexp(`^(?:-[a-z]*c|--command|--wrap)$`)

	awkEscaper      = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	awkValueEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	// awkToken is a string, a comment, or a regular expression after what may lead to one.
	awkToken        = lazy.Regexp(`"(?:\\.|[^"\\])*"|#.*|(?:^|[(,~{};!&|=\n])\s*/(?:\\.|[^/\\])*/`)
	awkRunsCommands = lazy.Regexp(`\bsystem\b|[^|]\|[^|]`)
	awkAssignment   = lazy.Regexp(`^(?:-v)?[A-Za-z_]\w*=`)
)

// onlyPlain takes only cells that need no quoting. where names the place.
func (s *slot) onlyPlain(where string) {
	s.check(func(cell string) error {
		if !plainText().MatchString(cell) {
			return fmt.Errorf("and %s only letters, digits and _./+:@%%- are safe; pass it in a variable, as with --env NAME=%s", where, s.written)
		}
		return nil
	})
}

func (s *slot) onlyWholeNumbers() {
	s.check(func(cell string) error {
		if !wholeNumber().MatchString(cell) {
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
	if args = withoutPrefixes(args); len(args) == 0 {
		return nil
	}
	if args[0] == "eval" {
		return c.studyCommand(strings.Join(args[1:], " "), depth+1)
	}
	// Any program may run one that is named later on, as env and taskset do.
	command := shellparse.CommandArgument(args)
	for i, arg := range args {
		switch name := path.Base(arg); {
		case i == command:
			return c.studyCommand(arg, depth+1)
		case handsToShell(args[i:]), i == 0 && slices.Contains(rereadingBuiltins, name):
			c.onlyPlain("among the arguments of "+name, args[i+1:]...)
			return nil
		case slices.Contains(awks, name):
			c.studyAwk(args[i+1:])
			return nil
		case i > 0 && commandOption().MatchString(args[i-1]) && strings.ContainsAny(arg, " \t\n;|&<>()"):
			c.onlyPlain("in what seems to be a command, after "+args[i-1]+",", arg)
		}
	}
	return nil
}

// withoutPrefixes drops the words that may stand before a builtin, as in "command eval".
func withoutPrefixes(args []string) []string {
	for len(args) > 0 && slices.Contains([]string{"command", "builtin", "-p", "--"}, args[0]) {
		args = args[1:]
	}
	return args
}

// handsToShell reports whether a program with these arguments starts a shell whose quoting we cannot see.
func handsToShell(args []string) bool {
	name := path.Base(args[0])
	return slices.Contains(rereaders, name) || (name == "flock" || name == "script") && slices.ContainsFunc(args, commandOption().MatchString)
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
		case awkAssignment().MatchString(arg) && (option == "-v" || arg[0] == '-' || hasProgram):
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
	outside := awkToken().ReplaceAllStringFunc(program, func(token string) string {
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
	if runsCommandsInAwk(program) {
		c.onlyPlain("in an awk program that runs commands", program)
	}
}

func runsCommandsInAwk(program string) bool {
	return awkRunsCommands().MatchString(awkToken().ReplaceAllString(program, ""))
}

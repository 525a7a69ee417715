package fakelsf

import (
	"cmp"
	"strings"
)

// sudo returns the command that a sudo command line runs.
func sudo(cmd Command) (Command, error) {
	opts, rest, err := parseOptions(cmd.Args[1:], "E n H -preserve-env -non-interactive u: -user:")
	if err != nil {
		return cmd, err
	}
	var env []string
	for _, pair := range cmd.Env {
		if opts.has("E") || opts.has("-preserve-env") || envName(pair) == "PATH" {
			env = append(env, pair)
		}
	}
	for ; len(rest) > 0 && strings.Contains(rest[0], "="); rest = rest[1:] {
		env = setenv(env, rest[0])
	}
	if len(rest) == 0 {
		return cmd, words("usage: sudo [-En] [-u user] [VAR=value] command")
	}
	cmd.User, cmd.Args, cmd.Env = cmp.Or(opts.get("u"), opts.get("-user"), "root"), rest, env
	return cmd, nil
}

package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

func (c *Config) validateExitCodes() error {
	const longest = 1000
	for _, code := range slices.Sorted(maps.Keys(c.Kubernetes.ExitCodes)) {
		key, message := "Kubernetes.ExitCodes."+code, c.Kubernetes.ExitCodes[code]
		if n, _ := strconv.Atoi(code); n < 1 || n > 255 || strconv.Itoa(n) != code {
			return c.errorf(key, "%.40q is not the exit code of a failure", code).Fix("write a number from 1 to 255")
		}
		if message = strings.TrimSpace(message); message == "" || len(message) > longest || strings.ContainsFunc(message, unicode.IsControl) {
			return c.errorf(key, "the message must be one line, of 1 to %d bytes", longest).Fix("say what the code means, and what to do")
		}
	}
	return nil
}

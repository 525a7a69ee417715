// Package compat holds the tests that keep the promise of compatibility, and
// the rules on imports.
//
// Each file in baseline/ lists what released programs offer, one fact a line,
// as "NAME" or "NAME: DETAIL". The tests list the same from the present code. A
// line that is no longer true is a break. A new one must be recorded with
// "make baseline", which only ever adds.
package compat

package lsf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// maxPiece limits one record, and the text around the records.
const maxPiece = 1 << 20

// record is one entry of bjobs's output. An absent field is nil. The bytes
// are valid only until the next record is read.
type record struct {
	id, stat, name, user, queue, hosts, pendReason, exitCode, exitReason, maxMem, failure []byte
}

// set fills in a field. It refuses a key that only a job's name can have put
// there: one that the record has already, or an error after the name.
func (r *record) set(key, value []byte) bool {
	var field *[]byte
	switch string(key) {
	case "JOBID":
		field = &r.id
	case "STAT":
		field = &r.stat
	case "JOB_NAME":
		field = &r.name
	case "USER":
		field = &r.user
	case "QUEUE":
		field = &r.queue
	case "EXEC_HOST":
		field = &r.hosts
	case "PEND_REASON":
		field = &r.pendReason
	case "EXIT_CODE":
		field = &r.exitCode
	case "EXIT_REASON":
		field = &r.exitReason
	case "MAX_MEM":
		field = &r.maxMem
	case "ERROR":
		field = &r.failure
	default:
		return true
	}
	if *field != nil || field == &r.failure && r.name != nil && len(value) > 0 {
		return false
	}
	*field = value
	return true
}

// listing reads the output of "bjobs -json" as it is written, so that a list
// of half a million jobs is never held as text. It scans the records itself
// and leaves the envelope around them to encoding/json.
type listing struct {
	expect func(records int) // Told how many the output announces, if it does.
	each   func(*record) error
	// lone is set if one id was asked for, and its job may have any name.
	lone bool

	announced int    // The number of records, or 0 if that was not told before them.
	damaged   bool   // Strict reading gave up, and unread holds all since, for salvage.
	envelope  []byte // All the output but the records.
	opened    bool   // The array of records has begun.
	closed    bool
	unread    []byte
	count     int
	record    record
}

var (
	recordsKey   = lazy.Regexp(`"RECORDS"\s*:`)
	recordsOpen  = lazy.Regexp(`"RECORDS"\s*:\s*\[`)
	announcement = lazy.Regexp(`"JOBS"\s*:\s*(\d{1,6})\b`)
	errShort     = errors.New("its output was cut short")
)

func (l *listing) Write(p []byte) (int, error) {
	const step = 32 << 10
	for rest := p; len(rest) > 0; rest = rest[min(step, len(rest)):] {
		if err := l.take(rest[:min(step, len(rest))]); err != nil {
			return 0, err
		}
		if len(l.envelope) > maxPiece && l.endedEarly() {
			return 0, errTangled
		}
		if len(l.envelope) > maxPiece || len(l.unread) > maxPiece && !l.damaged {
			return 0, fmt.Errorf("it printed a record, or other text, of more than %d MiB", maxPiece>>20)
		}
	}
	return len(p), nil
}

func (l *listing) take(p []byte) error {
	if !l.opened || l.closed {
		l.envelope = append(l.envelope, p...)
		if l.closed {
			return nil
		}
		at := recordsOpen().FindIndex(l.envelope)
		if at == nil {
			return nil
		}
		l.opened, l.envelope, p = true, l.envelope[:at[1]], l.envelope[at[1]:]
		if match := announcement().FindSubmatch(l.envelope); match != nil {
			l.announced, _ = strconv.Atoi(string(match[1]))
			l.expect(l.announced)
			l.damaged = l.lone && l.announced > 0
		}
	}
	if l.unread = append(l.unread, p...); l.damaged {
		return nil
	}
	err := l.readRecords()
	if err != nil && l.announced > 0 {
		l.damaged, err = true, nil
	}
	return err
}

// readRecords takes each whole record out of l.unread, up to the first bad one.
func (l *listing) readRecords() error {
	s := scanner{input: l.unread}
	rest := s.rest()
	defer func() { l.unread = append(l.unread[:0], rest...) }()
	for ; ; rest = s.rest() {
		if s.accept(']') {
			l.closed, l.envelope, rest = true, append(l.envelope, rest...), nil
			return nil
		}
		if l.count > 0 {
			s.expect(',')
		}
		s.object(&l.record)
		if errors.Is(s.err, errShort) {
			return nil
		}
		if s.err != nil {
			return fmt.Errorf("record %d is not valid JSON: %w", l.count+1, s.err)
		}
		if err := l.each(&l.record); err != nil {
			return err
		}
		l.count++
	}
}

// endedEarly reports whether records follow the end of the list, as they do when
// that end was in a job's name.
func (l *listing) endedEarly() bool {
	return l.announced > 0 && l.closed && recordStart().Match(l.envelope)
}

// finish checks that the output was whole. It reports whether there was JSON
// at all, and returns the text around it.
func (l *listing) finish() (found bool, chatter string, err error) {
	key := recordsKey().FindIndex(l.envelope)
	if key == nil {
		return false, string(l.envelope), nil
	}
	if l.announced > 0 && !l.closed {
		if err := l.salvage(); err != nil {
			return true, "", err
		}
	}
	start := bytes.LastIndexByte(l.envelope[:key[0]], '{')
	if start < 0 || l.opened && !l.closed {
		return true, "", errShort
	}
	chatter, err = l.readEnvelope(start)
	// After all the records, only the last one's name can have spoilt the envelope.
	spoilt := l.count == l.announced && err != nil && !errors.Is(err, io.ErrUnexpectedEOF)
	if l.announced > 0 && (l.count > l.announced || l.endedEarly() || spoilt) {
		return true, "", errTangled
	}
	return true, chatter, err
}

// readEnvelope checks the object that begins at start, and returns the text around it.
func (l *listing) readEnvelope(start int) (chatter string, err error) {
	var envelope struct {
		Jobs    json.Number `json:"JOBS"`
		Records []struct{}  `json:"RECORDS"`
	}
	decoder := json.NewDecoder(bytes.NewReader(l.envelope[start:]))
	if err := decoder.Decode(&envelope); err != nil {
		return "", fmt.Errorf("its output is not valid JSON: %w", err)
	}
	if announced, _ := envelope.Jobs.Int64(); announced > int64(l.count) {
		return "", fmt.Errorf("it announced %d jobs and listed %d", announced, l.count)
	}
	after := l.envelope[start+int(decoder.InputOffset()):]
	if len(envelope.Records) > 0 || recordsKey().Match(after) {
		return "", errors.New("it printed more than one list")
	}
	return string(l.envelope[:start]) + "\n" + string(after), nil
}

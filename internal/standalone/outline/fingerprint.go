package outline

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Fingerprint holds a hash of each part of a task, so that a later submit can tell
// which has changed. Fingerprints are stored: if what a part comes to here ever
// changed, every run would be done again.
type Fingerprint struct {
	Command, Dir, Image, Env uint64
	// After stands for the prerequisites within the run, by their identities.
	After uint64
	// Settings stands for sizes, priority and all else that leaves the result as it is.
	Settings uint64
}

// Bytes returns the fingerprint as it is stored.
func (f Fingerprint) Bytes() []byte {
	var data []byte
	for _, part := range f.parts() {
		data = binary.BigEndian.AppendUint64(data, *part)
	}
	return data
}

// ParseFingerprint is the inverse of Bytes.
func ParseFingerprint(data []byte) (f Fingerprint) {
	for _, part := range f.parts() {
		if len(data) >= 8 {
			*part, data = binary.BigEndian.Uint64(data), data[8:]
		}
	}
	return f
}

func (f *Fingerprint) parts() [6]*uint64 {
	return [...]*uint64{&f.Command, &f.Dir, &f.Image, &f.Env, &f.After, &f.Settings}
}

// work stands for what the task itself does.
func (f Fingerprint) work() []byte {
	f.After, f.Settings = 0, 0
	return f.Bytes()
}

// changes names the parts that differ and that call for another run, as a request's fields.
func (f Fingerprint) changes(old Fingerprint) (parts []string) {
	for i, name := range []string{"command", "dir", "image", "env", "after"} {
		if *f.parts()[i] != *old.parts()[i] {
			parts = append(parts, name)
		}
	}
	return parts
}

// fingerprint leaves out After, which needs the whole run.
func (b *Batch) fingerprint(r task.Request) Fingerprint {
	// A job script and the files for its streams are part of a command.
	command := append([]string{strconv.FormatUint(b.script, 16), string(r.InputFile), string(r.OutputFile), string(r.ErrorFile)}, r.Command...)
	f := Fingerprint{Command: hashOf(command...), Dir: hashOf(string(r.Dir)), Image: hashOf(r.Image), Env: hashOf(variables(b.head.CommonEnv, r.Env)...)}

	r.Name, r.Command, r.Dir, r.Image, r.Env, r.Tags = "", nil, "", "", nil, nil
	r.After, r.AfterAny, r.AfterTag = nil, nil, nil
	settings, _ := json.Marshal(r) // A request cannot fail.
	f.Settings = hashOf(string(settings))
	return f
}

// variables returns the last pair of each name, in order of name.
func variables(common, own []string) []string {
	if len(common)+len(own) == 0 {
		return nil
	}
	last := map[string]string{}
	for _, pair := range slices.Concat(common, own) {
		name, _, _ := strings.Cut(pair, "=")
		last[name] = pair
	}
	return slices.Sorted(maps.Values(last))
}

func hashOf(texts ...string) uint64 {
	data := make([]byte, 0, 256)
	for _, text := range texts {
		data = append(binary.AppendUvarint(data, uint64(len(text))), text...)
	}
	sum := sha256.Sum256(data)
	return binary.BigEndian.Uint64(sum[:])
}

package arvados

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

const (
	// notePrefix marks a text in runtime_status as ours, for any later process.
	notePrefix = "Dispatcher: "
	// maxStatusText bounds each text that we write.
	maxStatusText = 16 << 10
)

// noteKeys are where a note can be, the more urgent first.
var noteKeys = []string{"warning", "activity"}

// status is a runtime_status. crunch-run and the workload write it too, so
// their keys pass through as they came.
type status map[string]json.RawMessage

func parseStatus(text string) status {
	var s status
	if json.Unmarshal([]byte(text), &s) != nil || s == nil {
		return status{}
	}
	return s
}

func hasNote(raw json.RawMessage) bool {
	return bytes.Contains(raw, []byte(notePrefix)) && parseStatus(string(raw)).clearNote()
}

func (s status) text(key string) (text string) {
	_ = json.Unmarshal(s[key], &text) // Arvados allows only strings under the keys that we use.
	return text
}

func (s status) set(key, text string) { s[key] = json.RawMessage(jsonText(text)) }

// clearNote takes out what is ours, and reports whether there was any.
func (s status) clearNote() (cleared bool) {
	for _, key := range noteKeys {
		if strings.HasPrefix(s.text(key), notePrefix) {
			delete(s, key)
			cleared = true
		}
	}
	return cleared
}

// setNote uses the first suitable key that nobody else has taken.
func (s status) setNote(why dispatch.Explanation) {
	keys := noteKeys
	if !why.NeedsPerson {
		keys = keys[1:]
	}
	for _, key := range keys {
		if why.String() != "" && s.text(key) == "" {
			s.set(key, notePrefix+clip(why.String(), maxStatusText))
			return
		}
	}
}

// addError leaves an earlier error in front, as the likelier cause.
func (s status) addError(text string) {
	text = cmp.Or(clip(text, maxStatusText), "Cancelled by the dispatcher.")
	if s.text("error") == "" {
		s.set("error", text)
	} else {
		s.set("errorDetail", strings.TrimPrefix(s.text("errorDetail")+"\n"+text, "\n"))
	}
}

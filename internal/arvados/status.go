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
	// earlierPrefix begins why an earlier attempt's job died. That is no note: it
	// stays in the warning when the wait is over.
	earlierPrefix = "Dispatcher, on attempt "
	// maxStatusText bounds each text that we write.
	maxStatusText = 16 << 10
)

// noteKeys are where a note goes. Of runtime_status, Workbench shows only warning
// and error, and an error marks a container as failing. Programs read activity.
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

// clearNote takes out our note, and reports whether there was one.
func (s status) clearNote() (cleared bool) {
	for _, key := range noteKeys {
		if text := s.text(key); strings.HasPrefix(text, notePrefix) {
			delete(s, key)
			if _, earlier, found := strings.Cut(text, "\n"+earlierPrefix); found {
				s.set(key, earlierPrefix+earlier)
			}
			cleared = true
		}
	}
	return cleared
}

// setNote writes under each key that nobody else has taken.
func (s status) setNote(why dispatch.Explanation) {
	if why.String() == "" {
		return
	}
	note := notePrefix + oneLine(why.String())
	for _, key := range noteKeys {
		if text := s.text(key); text == "" {
			s.set(key, note)
		} else if strings.HasPrefix(text, earlierPrefix) {
			s.set(key, note+"\n"+text)
		}
	}
}

func oneLine(text string) string { return strings.ReplaceAll(clip(text, maxStatusText), "\n", " ") }

// addError leaves an earlier error in front, as the likelier cause.
func (s status) addError(text string) {
	text = cmp.Or(clip(text, maxStatusText), "Cancelled by the dispatcher.")
	if s.text("error") == "" {
		s.set("error", text)
	} else {
		s.set("errorDetail", strings.TrimPrefix(s.text("errorDetail")+"\n"+text, "\n"))
	}
}

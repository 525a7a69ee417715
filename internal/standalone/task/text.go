package task

import (
	"encoding/json"
	"errors"
	"unicode/utf8"
)

// Text is a string that survives JSON byte for byte. It is a JSON string if it
// is valid UTF-8, and otherwise an object: {"base64": "..."}.
type Text string

type encodedText struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements [json.Marshaler].
func (t Text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(encodedText{[]byte(t)})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Text) UnmarshalJSON(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New(`a string is not valid UTF-8; send such bytes as {"base64": "..."}`)
	}
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var encoded encodedText
	if err := json.Unmarshal(data, &encoded); err != nil || encoded.Base64 == nil {
		return errors.New(`an object in place of a string must be {"base64": "..."}`)
	}
	*t = Text(encoded.Base64)
	return nil
}

// Strings is a list whose members are each encoded like a [Text].
type Strings []string

// MarshalJSON implements [json.Marshaler].
func (s Strings) MarshalJSON() ([]byte, error) { return json.Marshal(convert[Text](s)) }

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Strings) UnmarshalJSON(data []byte) error {
	var texts []Text
	if err := json.Unmarshal(data, &texts); err != nil {
		return err
	}
	*s = convert[string](texts)
	return nil
}

func convert[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}

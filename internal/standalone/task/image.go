package task

import "time"

// Image is one of the container images that tasks have pulled.
type Image struct {
	// Source is the URI that it came from. It is empty if that was never recorded.
	Source   string    `json:"source,omitempty"`
	File     string    `json:"file"`
	Size     int64     `json:"size"`
	PulledAt time.Time `json:"pulled_at"`
	UsedAt   time.Time `json:"used_at"`
	// InUse is set while an attempt holds it.
	InUse bool `json:"in_use,omitempty"`
}

// Images is all the images that are kept, the most recently used first.
type Images struct {
	Images []Image `json:"images"`
	// Limit is the most bytes that they may take, or zero for no limit.
	Limit int64 `json:"limit"`
}

// Pull asks for an image to be pulled, in place of any copy that is kept.
type Pull struct {
	Image string `json:"image"`
	Queue string `json:"queue,omitempty"`
}

// Pulling names the task that does a [Pull].
type Pulling struct {
	ID string `json:"id"`
}

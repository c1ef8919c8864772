// Package managed reads and writes the annotation yc-node/managed, in which the
// agent records what it put on its Node, so that it removes nothing else.
package managed

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// version is the format that this release writes. Every later release must read it.
const version = 1

// Record names labels and annotations by key, and taints as key:Effect.
type Record struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	Taints      []string `json:"taints,omitempty"`
	Boot
}

// Boot is the part of a Record that is about boot taints.
type Boot struct {
	// BootID is the last boot for which the boot taints were placed.
	BootID string `json:"bootID,omitempty"`
	// BootTaints are those of them that are still there.
	BootTaints []string `json:"bootTaints,omitempty"`
	// PendingBootTaints are those that this boot has yet to get, being reserved or refused.
	PendingBootTaints []string `json:"pendingBootTaints,omitempty"`
}

type stored struct {
	Version int `json:"version"`
	Record
}

// Parse reads the annotation's value. An empty one is an empty Record.
func Parse(text string) (Record, error) {
	if text == "" {
		return Record{}, nil
	}
	var s stored
	err := json.Unmarshal([]byte(text), &s)
	switch {
	case s.Version > version:
		return Record{}, fmt.Errorf("it has format version %d, from a later release", s.Version)
	case err != nil || s.Version != version:
		return Record{}, errors.New("it is not the JSON that the agent writes")
	}
	return s.sorted(), nil
}

// String returns the annotation's value: the same for the same Record, and
// empty for an empty one.
func (r Record) String() string {
	if len(r.Labels)+len(r.Annotations)+len(r.Taints)+len(r.BootID)+len(r.BootTaints)+len(r.PendingBootTaints) == 0 {
		return ""
	}
	text, _ := json.Marshal(stored{version, r.sorted()}) // Strings always encode.
	return string(text)
}

func (r Record) sorted() Record {
	for _, list := range []*[]string{&r.Labels, &r.Annotations, &r.Taints, &r.BootTaints, &r.PendingBootTaints} {
		*list = slices.Compact(slices.Sorted(slices.Values(*list)))
	}
	return r
}

package declare

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reader walks a YAML file, and collects each fault with its line and key.
type reader struct {
	name   string
	faults []error
}

func (r *reader) source(node *yaml.Node) string { return fmt.Sprintf("%s line %d", r.name, node.Line) }

func (r *reader) fail(node *yaml.Node, path, fault string) {
	r.faults = append(r.faults, fmt.Errorf("%s: %.100s: %s", r.source(node), cmp.Or(path, "the file"), fault))
}

func isEmpty(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// resolve follows an alias.
func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// children returns what a mapping or a sequence holds, at width nodes an entry.
func (r *reader) children(node *yaml.Node, path string, kind yaml.Kind, width int, want string) []*yaml.Node {
	switch content := resolve(node); {
	case isEmpty(content):
	case content.Kind != kind:
		r.fail(node, path, want)
	case len(content.Content) > MaxEntries*width:
		r.fail(node, path, fmt.Sprintf("over the limit of %d entries", MaxEntries))
	default:
		return content.Content
	}
	return nil
}

func (r *reader) sequence(node *yaml.Node, path string) []*yaml.Node {
	return r.children(node, path, yaml.SequenceNode, 1, "want a list, with `- ` before each entry")
}

func (r *reader) mapping(node *yaml.Node, path string) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		lines := map[string]int{}
		for pair := range slices.Chunk(r.children(node, path, yaml.MappingNode, 2, "want `key: value` pairs"), 2) {
			key := resolve(pair[0])
			if first, twice := lines[key.Value]; twice {
				r.fail(key, join(path, key.Value), fmt.Sprintf("given twice, first on line %d", first))
				continue
			}
			lines[key.Value] = key.Line
			if !yield(key, pair[1]) {
				return
			}
		}
	}
}

// fields reads a mapping whose keys are fixed.
func (r *reader) fields(node *yaml.Node, path string, known map[string]func(value *yaml.Node, path string)) {
	for key, value := range r.mapping(node, path) {
		if read, ok := known[key.Value]; ok {
			read(resolve(value), join(path, key.Value))
		} else {
			r.fail(key, join(path, key.Value), "unknown key; the keys here are "+strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
}

// text returns a scalar as it is spelled, but null as nothing: generators write
// that for a value that is not set.
func (r *reader) text(node *yaml.Node, path string) string {
	if isEmpty(resolve(node)) {
		return ""
	}
	if resolve(node).Kind != yaml.ScalarNode {
		r.fail(node, path, "want one value; put quotes around text that has brackets or colons")
	}
	return resolve(node).Value
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

package cloud

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"strings"
)

const longestLabelValue = 63

// LabelValue returns a name as it is if a label can hold it. Otherwise it returns
// what is left of the name, with a hash that keeps different names apart.
func LabelValue(name string) string {
	value := strings.Map(func(r rune) rune {
		if r == '_' || 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(name))
	if value == name && len(name) <= longestLabelValue {
		return name
	}
	suffix := "-" + ShortHash(name)
	return value[:min(len(value), longestLabelValue-len(suffix))] + suffix
}

// ShortHash returns 12 hexadecimal digits that stand for a text.
func ShortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

// WithLabels returns a copy of some labels, with more added.
func WithLabels(present, added map[string]string) map[string]string {
	all := make(map[string]string, len(present)+len(added))
	maps.Copy(all, present)
	maps.Copy(all, added)
	return all
}

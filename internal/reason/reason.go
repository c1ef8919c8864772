// Package reason is the catalogue of what yc-node tells operators. A reason is
// public: it appears in Events, logs and metrics, and never changes.
package reason

import "slices"

// Reason names one kind of change or trouble.
type Reason string

// The warnings of every program.
const (
	WriteFailed         Reason = "WriteFailed"
	CertificateExpiring Reason = "CertificateExpiring"
)

// Catalogue holds one program's reasons, by the type of their Events.
type Catalogue struct {
	Normal, Warning []Reason
}

// IsWarning reports whether r needs a person's attention.
func (c Catalogue) IsWarning(r Reason) bool { return slices.Contains(c.Warning, r) }

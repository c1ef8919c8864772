package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	. "github.com/onsi/gomega"
)

// matchedIn returns the gRPC codes that a Go file names, and each string in it that is not plainly output.
// source is nil to read the file.
func matchedIn(t *testing.T, file string, source any) []string {
	t.Helper()
	parsed, err := parser.ParseFile(token.NewFileSet(), file, source, 0)
	NewWithT(t).Expect(err).To(Succeed())
	var matched []string
	ast.PreorderStack(parsed, nil, func(node ast.Node, parents []ast.Node) bool {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			if packageOf(node) == "codes" && node.Sel.Name != "Code" {
				matched = append(matched, "codes."+node.Sel.Name)
			}
		case *ast.BasicLit:
			text, err := strconv.Unquote(node.Value)
			if err == nil && strings.ContainsFunc(text, unicode.IsLetter) && !isOutput(parents) {
				matched = append(matched, text)
			}
		}
		return true
	})
	return matched
}

func packageOf(expression ast.Expr) string {
	if selector, ok := expression.(*ast.SelectorExpr); ok {
		if identifier, ok := selector.X.(*ast.Ident); ok {
			return identifier.Name
		}
	}
	return ""
}

// isOutput goes by what is done with a string, or with the longer one that it is joined into.
func isOutput(parents []ast.Node) bool {
	switch parent := parents[len(parents)-1].(type) {
	case *ast.BinaryExpr:
		return parent.Op == token.ADD && isOutput(parents[:len(parents)-1])
	case *ast.ImportSpec, *ast.ReturnStmt:
		return true
	case *ast.AssignStmt:
		return parent.Tok == token.ADD_ASSIGN
	case *ast.CallExpr:
		return slices.Contains([]string{"fmt", "errors"}, packageOf(parent.Fun))
	}
	return false
}

func matchedByController(t *testing.T) []string {
	t.Helper()
	const folder = "../../controller/internal/cloud/"
	return slices.Concat(matchedIn(t, folder+"failure.go", nil), matchedIn(t, folder+"operation.go", nil))
}

func TestEveryCodeAndWordOfTheControllerIsListed(t *testing.T) {
	t.Parallel()
	listed := matchedIn(t, "wordings.go", nil)
	for _, matched := range matchedByController(t) {
		if !slices.Contains(listed, matched) {
			t.Errorf("The controller matches %q. Add it to wordings.go, with a point that provokes it or says why not.", matched)
		}
	}
}

func TestEveryListedWordIsTheControllers(t *testing.T) {
	t.Parallel()
	// Only this program uses these: to tell that a check failed, and to join words.
	own := []string{"codes.Unauthenticated", ", or "}
	NewWithT(t).Expect(matchedIn(t, "wordings.go", nil)).To(HaveEach(BeElementOf(append(matchedByController(t), own...))))
}

func TestAWordIsFoundHoweverItIsMatched(t *testing.T) {
	t.Parallel()
	NewWithT(t).Expect(matchedIn(t, "example.go", `package example
		import "strings"
		const word = "a constant"
		var pattern = regexp.MustCompile("a pattern")
		func f() string {
			switch {
			case e.says("an argument"), e.Message == "a comparison", strings.HasPrefix(e.Message, e.Role+"a part"), e.Code == codes.OutOfRange:
				text += "advice " + e.Role
			}
			return fmt.Sprintf("a format") + "a sentence"
		}`)).To(ConsistOf("a constant", "a pattern", "an argument", "a comparison", "a part", "codes.OutOfRange"))
}

package promises

import (
	"errors"
	"fmt"
	"go/types"
	"regexp"
	"strings"

	"golang.org/x/tools/go/packages"
)

// goAPI lists what pkg/ exports, with its types and its constants' values.
func goAPI(root string) ([]string, error) {
	loaded, err := packages.Load(&packages.Config{Dir: root, Mode: packages.NeedName | packages.NeedTypes, BuildFlags: []string{"-race"}}, "./pkg/...")
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("pkg/ does not build")
	}
	var lines []string
	for _, pkg := range loaded {
		scope := pkg.Types.Scope()
		for _, name := range scope.Names() {
			if object := scope.Lookup(name); object.Exported() {
				lines = append(lines, describe("go "+pkg.Name+"."+name, object)...)
			}
		}
	}
	return lines, nil
}

func describe(name string, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s %s = %s", name, spell(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return describeType(name, object.Type())
	}
	return []string{name + " " + spell(object.Type())}
}

func describeType(name string, t types.Type) []string {
	var lines []string
	if fields, isStruct := t.Underlying().(*types.Struct); isStruct {
		lines = append(lines, name+" struct")
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, name+"."+field.Name()+" "+spell(field.Type()))
			}
		}
	} else {
		lines = append(lines, name+" "+spell(t.Underlying()))
	}
	if types.Comparable(t) {
		lines = append(lines, name+" is comparable")
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, name+"."+method.Obj().Name()+" "+spell(method.Type()))
		}
	}
	return lines
}

var parameterName = regexp.MustCompile(`(\(|, )\w+ `)

// spell leaves out what may change with no break: parameters' names, and which of
// our packages defines a type that another aliases.
func spell(t types.Type) string {
	text := types.TypeString(t, func(pkg *types.Package) string {
		if strings.HasPrefix(pkg.Path(), "github.com/yc-node/") {
			return ""
		}
		return pkg.Name()
	})
	return parameterName.ReplaceAllString(text, "$1")
}

package providerid

import (
	"errors"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]ID{
		"yandex://fhm0example":                 {InstanceID: "fhm0example"},
		"yandex://b1g0/ru-central1-a/worker-1": {Folder: "b1g0", Zone: "ru-central1-a", Name: "worker-1"},
	} {
		got, err := Parse(text)
		if err != nil || got != want || got.String() != text || got.ByName() != (want.Name != "") {
			t.Errorf("Parse(%q) = %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestParseTellsForeignFromMalformed(t *testing.T) {
	for text, foreign := range map[string]bool{
		"":                                    true,
		"aws:///eu-west-1a/i-0abc":            true,
		"k3s://worker-1":                      true,
		"fhm0example":                         true,
		"yandexcloud://fhm0example":           true,
		"yandex://":                           false,
		"yandex:///fhm0example":               false,
		"yandex://fhm0example/":               false,
		"yandex://fhm0example\n":              false,
		"yandex://FHM0EXAMPLE":                false,
		"yandex://folder/name":                false,
		"yandex://folder//name":               false,
		"yandex://folder/zone/name/more":      false,
		`yandex://folder/zone/a" OR name="b`:  false,
		"yandex://" + strings.Repeat("a", 64): false,
	} {
		if _, err := Parse(text); err == nil || errors.Is(err, ErrForeign) != foreign {
			t.Errorf("Parse(%q) fails with %v; want an error, foreign: %t", text, err, foreign)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"yandex://fhm0", "yandex://a/b/c", "yandex://a//", "gce://a/b/c", "yandex://\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := Parse(text)
		if err != nil && len(err.Error()) > 1200 {
			t.Fatalf("an error of %d bytes", len(err.Error()))
		}
		if err == nil && (id.String() != text || strings.ContainsAny(id.InstanceID+id.Folder+id.Name, "\"\\/ ")) {
			t.Fatalf("%q parses as %+v", text, id)
		}
	})
}

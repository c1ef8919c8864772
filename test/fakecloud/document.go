package fakecloud

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// CloudID is the cloud that every folder is in.
const CloudID = "b1g0example0000cloud"

// An entry is a node of the metadata tree: a text, a number, an object, a userKeys or a list.
type entry interface {
	// children are keyed as in URL paths. A text or a number has none.
	children() map[string]entry
}

type (
	text     string
	number   int
	object   map[string]entry  // camel case in JSON, hyphenated in paths
	userKeys map[string]string // spelled alike in both
	list     []entry
)

func (text) children() map[string]entry { return nil }

func (number) children() map[string]entry { return nil }

func (o object) children() map[string]entry {
	children := map[string]entry{}
	for key, child := range o {
		var name strings.Builder
		for _, r := range key {
			if unicode.IsUpper(r) {
				name.WriteByte('-')
			}
			name.WriteRune(unicode.ToLower(r))
		}
		children[name.String()] = child
	}
	return children
}

func (u userKeys) children() map[string]entry {
	children := map[string]entry{}
	for key, value := range u {
		children[key] = text(value)
	}
	return children
}

func (l list) children() map[string]entry {
	children := map[string]entry{}
	for i, child := range l {
		children[strconv.Itoa(i)] = child
	}
	return children
}

// document is the tree under instance/, without the keys in omit.
func (s Spec) document(omit []string) object {
	without := func(o object) object {
		maps.DeleteFunc(o, func(key string, _ entry) bool { return slices.Contains(omit, key) })
		return o
	}
	nics := list{}
	for _, nic := range s.NICs {
		shown := object{"ip": text(nic.IP), "mac": text(nic.MAC), "network": text(nic.Subnet), "forwardedIps": list{}, "targetInstanceIps": list{}}
		switch {
		case nic.PublicIP != "", s.NoPublicIP == ExternalIPEmpty:
			shown["accessConfigs"] = list{object{"externalIp": text(nic.PublicIP), "type": text("ONE_TO_ONE_NAT")}}
		case s.NoPublicIP == AccessConfigsEmpty:
			shown["accessConfigs"] = list{}
		}
		nics = append(nics, without(shown))
	}
	return without(object{
		"id":                text(s.ID),
		"name":              text(s.Name),
		"hostname":          text(s.FQDN()),
		"description":       text(""),
		"zone":              text("projects/" + s.Folder + "/zones/" + s.Zone),
		"maintenanceEvent":  text(s.Maintenance),
		"attributes":        userKeys(s.Attributes),
		"networkInterfaces": nics,
		"disks":             list{object{"deviceName": text("boot"), "index": number(0), "mode": text("READ_WRITE"), "type": text("PERSISTENT")}},
		"serviceAccounts":   object{},
		"tags":              list{},
		"virtualClock":      object{"driftToken": number(0)},
		"vendor": without(object{
			"cloudId":     text(CloudID),
			"folderId":    text(s.Folder),
			"environment": text(s.Region()),
			"labels":      userKeys(s.Labels),
			"identity":    s.identity(),
		}),
	})
}

// identity is the VM's signed document. The signatures prove who the VM is, so
// they count as secrets.
func (s Spec) identity() object {
	signature := text("-----BEGIN PKCS7-----\n" + secretMarker + "\n-----END PKCS7-----\n")
	return object{
		"document": text(fmt.Sprintf(`{"instanceId":%q,"productCodes":null,"version":"2023-03-01"}`, s.ID)),
		"base64":   text(secretMarker),
		"dsa":      signature,
		"rsa":      signature,
	}
}

// render returns the reply for a path below root: a value, a folder's listing,
// or, if recursive, a folder as JSON.
func render(root entry, path string, recursive bool) (body []byte, found bool) {
	at := root
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		at, found = at.children()[name]
		if !found {
			return nil, false
		}
	}
	if at.children() == nil {
		return fmt.Append(nil, at), true
	}
	if recursive {
		body, err := json.Marshal(at)
		return body, err == nil
	}
	children := at.children()
	for _, name := range slices.Sorted(maps.Keys(children)) {
		if children[name].children() != nil {
			name += "/"
		}
		body = append(body, name+"\n"...)
	}
	return body, true
}

package config

import (
	"reflect"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

// Differences returns the dotted keys whose values differ. A map, such as plugins, is one value.
func Differences(a, b *Settings) []string {
	return differences(reflect.ValueOf(*a), reflect.ValueOf(*b), "", true)
}

// NeedRestart returns those of the Differences that a reload can't apply: all but the settings that
// are tagged reload:"live", or whose section is. So a change to a new setting is never ignored.
func NeedRestart(old, next *Settings) []string {
	return differences(reflect.ValueOf(*old), reflect.ValueOf(*next), "", false)
}

func isLive(field configdecode.Field) bool { return field.Tag.Get("reload") == "live" }

func differences(a, b reflect.Value, parent string, withLive bool) (keys []string) {
	for _, field := range configdecode.Fields(a.Type()) {
		key, x, y := configdecode.Join(parent, field.Key), a.FieldByIndex(field.Index), b.FieldByIndex(field.Index)
		switch {
		case isLive(field) && !withLive:
		case x.Kind() == reflect.Struct:
			keys = append(keys, differences(x, y, key, withLive)...)
		case x.Kind() == reflect.Slice && x.Len() == 0 && y.Len() == 0:
		case !reflect.DeepEqual(x.Interface(), y.Interface()):
			keys = append(keys, key)
		}
	}
	return keys
}

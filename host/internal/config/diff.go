package config

import "reflect"

// Differences returns the dotted keys whose values differ. A map, such as plugins, is one value.
func Differences(a, b *Settings) []string {
	return differences(reflect.ValueOf(*a), reflect.ValueOf(*b), nil, true)
}

// NeedRestart returns those of the Differences that a reload can't apply: all but the settings that
// are tagged reload:"live", or whose section is. So a change to a new setting is never ignored.
func NeedRestart(old, next *Settings) []string {
	return differences(reflect.ValueOf(*old), reflect.ValueOf(*next), nil, false)
}

func differences(a, b reflect.Value, parent []string, withLive bool) (keys []string) {
	for i, key := range (shape{Type: a.Type()}).keys() {
		switch x, y := a.Field(i), b.Field(i); {
		case !withLive && a.Type().Field(i).Tag.Get("reload") == "live":
		case x.Kind() == reflect.Struct:
			keys = append(keys, differences(x, y, []string{dotted(parent, key)}, withLive)...)
		case x.Kind() == reflect.Slice && x.Len() == 0 && y.Len() == 0:
		case !reflect.DeepEqual(x.Interface(), y.Interface()):
			keys = append(keys, dotted(parent, key))
		}
	}
	return keys
}

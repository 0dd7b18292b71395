package config

import "reflect"

// Differences returns the dotted keys whose values differ. A map, such as plugins, is one value.
func Differences(a, b *Settings) []string {
	return differences(reflect.ValueOf(*a), reflect.ValueOf(*b), nil)
}

func differences(a, b reflect.Value, parent []string) (keys []string) {
	for i, key := range (shape{Type: a.Type()}).keys() {
		switch x, y := a.Field(i), b.Field(i); {
		case x.Kind() == reflect.Struct:
			keys = append(keys, differences(x, y, []string{dotted(parent, key)})...)
		case x.Kind() == reflect.Slice && x.Len() == 0 && y.Len() == 0:
		case !reflect.DeepEqual(x.Interface(), y.Interface()):
			keys = append(keys, dotted(parent, key))
		}
	}
	return keys
}

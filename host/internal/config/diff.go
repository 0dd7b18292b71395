package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

// ErrNeedsRestart ends the sentence that names what a reload would have had to change.
var ErrNeedsRestart = errors.New("can't change at a reload; set it back, or restart the server")

// Reload loads the sources of old again, and returns the dotted keys, outside plugins, whose values
// differ. It refuses a change to all but the settings that are tagged reload:"live", or whose section
// is. So a change to a new setting is never ignored.
func Reload(sources Sources, old *Settings) (next *Settings, changed []string, err error) {
	// A pipe that has been read is empty, which would mean the defaults.
	if info, err := os.Stat(sources.File); err == nil && !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("--config %s is not a regular file, so it can't be read again; "+
			"restart the server with one that is", sources.File)
	}
	if next, err = Load(sources); err != nil {
		return nil, nil, err
	}
	if fixed := needRestart(old, next); len(fixed) > 0 {
		return nil, nil, fmt.Errorf("%s %w", strings.Join(fixed, " and "), ErrNeedsRestart)
	}
	if was, now := old.Plugins[StoragePlugin].Use, next.Plugins[StoragePlugin].Use; was != now {
		return nil, nil, fmt.Errorf("plugins.storage.use is %s, but %s holds the data: "+
			"which store does can't change at a reload; set it back", now, was)
	}
	return next, slices.DeleteFunc(changedKeys(old, next), func(key string) bool { return key == "plugins" }), nil
}

// changedKeys takes a map, such as plugins, as one value.
func changedKeys(a, b *Settings) []string {
	return differences(reflect.ValueOf(*a), reflect.ValueOf(*b), "", true)
}

func needRestart(old, next *Settings) []string {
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

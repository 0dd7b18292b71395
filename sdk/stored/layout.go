package stored

import (
	"fmt"
	"strings"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// Layout relates resources and keys. A resource's prefix begins all its keys, as "/registry/pods/" does.
type Layout struct {
	root string
	// names maps the built-in resources' prefixes to their names, and prefixes the other way.
	names, prefixes map[string]string
}

// NewLayout returns the layout of the host that runs a plugin, or an error for Start to return.
func NewLayout(env plugin.Env) (*Layout, error) {
	if len(env.Resources) == 0 {
		return nil, fmt.Errorf("the plugin %s needs a table of resources, which this host is too old to send; "+
			"upgrade bulkhead, or use the plugin that came with it", env.Name)
	}
	l := &Layout{root: env.StoragePrefix + "/", names: map[string]string{}, prefixes: map[string]string{}}
	for _, resource := range env.Resources {
		name, prefix := Name(resource.Group, resource.Plural), l.root+resource.KeyPrefix
		l.names[prefix], l.prefixes[name] = name, prefix
	}
	return l, nil
}

// Name returns what kubectl calls a resource, as in "pods" and "deployments.apps".
func Name(group, plural string) string { return strings.TrimSuffix(plural+"."+group, ".") }

// Root begins every key, and ends with a slash.
func (l *Layout) Root() string { return l.root }

// Prefix returns a resource's prefix. One that is not in the host's table is a custom resource.
func (l *Layout) Prefix(group, plural string) string {
	if prefix, builtIn := l.prefixes[Name(group, plural)]; builtIn {
		return prefix
	}
	return l.CustomPrefix(group, plural)
}

// CustomPrefix returns a custom resource's prefix, even if its definition has the name of a built-in one.
func (l *Layout) CustomPrefix(group, plural string) string {
	return l.root + group + "/" + plural + "/"
}

// PrefixOf returns the prefix of a key's resource, or "" if it has none. It allocates nothing.
func (l *Layout) PrefixOf(key string) string {
	if !strings.HasPrefix(key, l.root) {
		return ""
	}
	first := len(l.root) + strings.IndexByte(key[len(l.root):], '/') + 1
	if l.names[key[:first]] != "" {
		return key[:first]
	}
	length := strings.IndexByte(key[first:], '/')
	prefix := key[:first+length+1]
	// The group of a custom resource always has a dot.
	if length > 0 && (strings.Contains(key[len(l.root):first], ".") || l.names[prefix] != "") {
		return prefix
	}
	return ""
}

// Name returns the name of the resource that has a prefix. It is valid UTF-8, whatever the key was.
func (l *Layout) Name(prefix string) string {
	if name, builtIn := l.names[prefix]; builtIn {
		return name
	}
	group, plural, _ := strings.Cut(strings.TrimPrefix(prefix, l.root), "/")
	return strings.ToValidUTF8(Name(group, strings.TrimSuffix(plural, "/")), "\uFFFD")
}

// Package working carries what a plugin's start says it is doing, from plugin.Working to the runtime.
package working

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// List is the work in progress. It is safe for concurrent use.
type List struct {
	mu    sync.Mutex
	items []*string
}

type key struct{}

// Into returns a context under which Begin adds to list.
func Into(ctx context.Context, list *List) context.Context {
	return context.WithValue(ctx, key{}, list)
}

// Begin lists some work until done is called. Under a context that has no list it does nothing.
func Begin(ctx context.Context, what string) (done func()) {
	list, found := ctx.Value(key{}).(*List)
	if !found {
		return func() {}
	}
	list.mu.Lock()
	defer list.mu.Unlock()
	list.items = append(list.items, &what)
	return func() {
		list.mu.Lock()
		defer list.mu.Unlock()
		list.items = slices.DeleteFunc(list.items, func(item *string) bool { return item == &what })
	}
}

// String is empty when there is no work.
func (l *List) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var texts []string
	for _, item := range l.items {
		texts = append(texts, *item)
	}
	return strings.Join(texts, " and ")
}

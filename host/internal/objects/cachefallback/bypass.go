package cachefallback

import "context"

type bypassKey struct{}

// Bypass marks reads that must not wait to find out that the cache has frozen. They go to storage.
func Bypass(ctx context.Context) context.Context { return context.WithValue(ctx, bypassKey{}, true) }

// Bypassed reports whether ctx comes from Bypass.
func Bypassed(ctx context.Context) bool { return ctx.Value(bypassKey{}) != nil }

package retry

import (
	"context"
	"slices"
	"testing"
	"time"
)

func TestPausesDoubleUpToTheMaximumAndStartOver(t *testing.T) {
	backoff := Backoff{First: 10, Max: 50}
	for range 2 {
		got := []time.Duration{backoff.Next(), backoff.Next(), backoff.Next(), backoff.Next(), backoff.Next()}
		if want := []time.Duration{10, 20, 40, 50, 50}; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		backoff.Reset()
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	if !Sleep(t.Context(), 0) {
		t.Error("a live context was reported as ended")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if (&Backoff{First: time.Hour, Max: time.Hour}).Wait(ctx) {
		t.Error("an ended context was reported as live")
	}
}

package kube

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
)

// inMemory answers with no socket, so that a test's clock can be synctest's.
type inMemory func(*http.Request) (*http.Response, error)

func (f inMemory) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func runMirror(t *testing.T, server inMemory) (mirror *Mirror[*widget], warnings *sharedLog) {
	warnings = &sharedLog{}
	logger := hclog.New(&hclog.LoggerOptions{Output: warnings, Level: hclog.Warn})
	client := &Client{transport: server, timeout: requestTimeout}
	mirror = NewMirror(client, Collection{Path: "/w"}, MirrorOptions[*widget]{Logger: logger})
	go mirror.Run(t.Context())
	return mirror, warnings
}

// silence is an answer's body that lasts as long as its request.
type silence struct{ request *http.Request }

func (s silence) Read([]byte) (int, error) {
	<-s.request.Context().Done()
	return 0, s.request.Context().Err()
}

func TestARefreshIsNoFailureOfTheWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var resumed atomic.Int32
		mirror, warnings := runMirror(t, func(request *http.Request) (*http.Response, error) {
			if request.URL.RawQuery == from(1) {
				resumed.Add(1)
			}
			body := io.MultiReader(strings.NewReader(fmt.Sprintf(endInitial, 1)), silence{request})
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
		})
		for refreshes := int32(1); refreshes <= 20; refreshes++ {
			time.Sleep(time.Second)
			must(t, mirror.Refresh(t.Context()))
			synctest.Wait()
			if got := resumed.Load(); got != refreshes {
				t.Fatalf("%d watches have followed %d refreshes", got, refreshes)
			}
		}
		if warnings.String() != "" {
			t.Errorf("it warned: %s", warnings)
		}
	})
}

func TestAMirrorWarnsOnceOfWatchesThatFailSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, warnings := runMirror(t, func(request *http.Request) (*http.Response, error) {
			select {
			case <-time.After(30 * time.Second):
			case <-request.Context().Done():
			}
			return nil, errors.New("no answer")
		})
		time.Sleep(5 * time.Minute)
		synctest.Wait()
		if got := strings.Count(warnings.String(), "cannot watch"); got != 1 {
			t.Errorf("it warned %d times: %s", got, warnings)
		}
	})
}

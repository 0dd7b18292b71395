package sealing_test

import (
	"bytes"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing/sealingtest"
)

func TestHostsThatDisagreeSettleOnSealing(t *testing.T) {
	for _, order := range [][]string{{config.SealAuto, config.SealNever}, {config.SealNever, config.SealAlways}} {
		t.Run(strings.Join(order, " then "), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t)
				s.run(t, config.SealAuto)
				var log bytes.Buffer
				logger, stops := hclog.New(&hclog.LoggerOptions{Output: &log}), map[bool]func(){}
				start := func(mode string) {
					keeper := s.keeper(t, sealingtest.New(t, s, s.ring))
					keeper.SealSecrets, keeper.Logger = mode, logger
					stops[mode != config.SealNever] = serve(t, keeper)
					pass(10 * time.Second)
				}
				start(order[0])
				start(order[1])
				before, _ := s.Revision(t.Context())
				pass(10 * time.Minute)
				stops[true]()
				pass(time.Minute)
				start(config.SealAuto)
				if after, _ := s.Revision(t.Context()); after != before || s.count(t, object) != 0 {
					t.Fatalf("%d writes followed, and %d Secrets are in the clear", after-before, s.count(t, object))
				}
				if said := strings.Count(log.String(), "another host seals"); said != 1 {
					t.Errorf("it was said %d times", said)
				}
				stops[true]()
				start(config.SealNever)
				before, _ = s.Revision(t.Context())
				pass(10 * time.Minute)
				if after, _ := s.Revision(t.Context()); after != before || s.count(t, object) != secrets {
					t.Errorf("once all agree, %d writes follow, and %d Secrets are in the clear", after-before, s.count(t, object))
				}
			})
		})
	}
}

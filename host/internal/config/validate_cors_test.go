package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestACORSPatternMustBePinnedToItsHost(t *testing.T) {
	const accepted = "<nil>"
	for pattern, want := range map[string]string{
		`//example\.com(:|$)`:                       accepted,
		`^https://example\.com(:|$)`:                accepted,
		`^https?://(ui|admin)\.example\.co\.uk$`:    accepted,
		`^https://.*\.example\.com$`:                accepted,
		`^https://([a-z0-9-]+\.)*example\.com$`:     accepted,
		`(?i)^https://pr-\d{1,4}\.example\.com$`:    accepted,
		`^https://ui\.example\.com:8443`:            accepted,
		`//127.0.0.1(:[0-9]+)?$`:                    accepted,
		`^http://(localhost|\[::1\]|.+\.local):`:    accepted,
		`^chrome-extension://abcdefghijklmnop$`:     accepted,
		`^.*$`:                                      accepted,
		`ui.example.com`:                            "also admits",
		`.*`:                                        "also admits",
		`localhost$`:                                "is not pinned",
		`^https://ui\.example\.com`:                 "https://ui.example.com.other.example",
		`^https://ui\.example\.com.*$`:              "also admits",
		`^https://ui.example.com$`:                  "https://uixexample.com",
		`^https://.*example\.co\.uk$`:               "also admits",
		`^https://a\.example\.com|b\.example\.com$`: "https://a.example.com.other.example",
		`^https://a\.example\.com$|`:                "also admits",
		`[^.]example\.com$`:                         "also admits",
		`^http://localhost(:\d+)?`:                  "http://localhost.other.example",
		`^https://[a-z]+\.github\.io$`:              "also admits",
	} {
		_, err := Load(Sources{Flags: []Value{{Source: "--cors", Key: "cors.allowedOrigins", Value: []string{pattern}}}})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", pattern, err, want)
		}
	}
}

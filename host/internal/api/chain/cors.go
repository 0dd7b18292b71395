package chain

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
)

// ValidateOrigins refuses patterns that New would refuse.
func ValidateOrigins(patterns []string) error {
	_, err := compileOrigins(patterns)
	return err
}

func compileOrigins(patterns []string) ([]*regexp.Regexp, error) {
	var origins []*regexp.Regexp
	for _, pattern := range patterns {
		if pattern == "" {
			return nil, errors.New("an allowed CORS origin is empty, and would match every origin: remove it")
		}
		origin, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("allowed CORS origin %q is not a regular expression: %w", pattern, err)
		}
		origins = append(origins, origin)
	}
	return origins, nil
}

func cors(allowed []*regexp.Regexp) Stage {
	return func(next http.Handler) http.Handler {
		if len(allowed) == 0 {
			return next
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			origin := r.Header.Get("Origin")
			matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(origin) }
			if origin != "" && slices.ContainsFunc(allowed, matches) {
				header := w.Header()
				header.Set("Access-Control-Allow-Origin", origin)
				header.Set("Access-Control-Allow-Credentials", "true")
				header.Set("Access-Control-Allow-Methods", "POST, GET, OPTIONS, PUT, DELETE, PATCH")
				header.Set("Access-Control-Allow-Headers", "Content-Type, Content-Length, Accept-Encoding, X-CSRF-Token, "+
					"Authorization, X-Requested-With, If-Modified-Since")
				header.Set("Access-Control-Expose-Headers", "Date")
				if r.Method == http.MethodOptions {
					w.WriteHeader(http.StatusNoContent)
					return
				}
			}
			next.ServeHTTP(w, r)
		})
	}
}

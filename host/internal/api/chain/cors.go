package chain

import (
	"net/http"
	"regexp"
	"slices"
)

func cors(patterns []string) Stage {
	var allowed []*regexp.Regexp
	for _, pattern := range patterns {
		allowed = append(allowed, regexp.MustCompile(pattern))
	}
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
				header.Set("Access-Control-Allow-Headers", "Content-Type, Content-Length, Accept-Encoding, "+
					"X-CSRF-Token, Authorization, X-Requested-With, If-Modified-Since")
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

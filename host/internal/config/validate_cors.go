package config

import (
	"net/netip"
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// everyOrigin matches the patterns that can only be meant to admit all sites.
var everyOrigin = regexp.MustCompile(`^\^(https?\??://)?\.[*+]\$$`)

// maxExamples bounds the work on a pattern whose choices multiply.
const maxExamples = 2000

func (v *validator) cors(s *Settings) {
	const (
		key    = "cors.allowedOrigins"
		advice = `pin both ends of the host and escape its dots, as in '^https://ui\.example\.com(:|$)'`
	)
	v.require(len(s.CORS.AllowedOrigins) == 0 || slices.Contains(s.Chain, "cors"),
		key, "has no effect without the cors stage; add it to chain, or remove the origins")
	for _, text := range s.CORS.AllowedOrigins {
		pattern, err := regexp.Compile(text)
		v.require(text != "", key, "has an empty entry, which would match every origin")
		v.require(err == nil, key, "must hold regular expressions: %v", err)
		if err != nil || everyOrigin.MatchString(text) {
			continue
		}
		stranger := admittedStranger(pattern)
		v.require(stranger == "", key, "has '%s', which also admits sites such as %s; %s", text, stranger, advice)
		// This is all of kube-apiserver's check. It takes the colon of https:// for the host's end.
		pinned := (strings.Contains(text, "^") || strings.Contains(text, "//")) && strings.ContainsAny(text, "$:")
		v.require(pinned, key, "has '%s', which is not pinned to a host; %s", text, advice)
	}
}

// admittedStranger returns an origin that the pattern admits, and that only looks like one which it
// names. It is empty if none is found.
func admittedStranger(pattern *regexp.Regexp) string {
	parsed, err := syntax.Parse(pattern.String(), syntax.Perl)
	if err != nil {
		return ""
	}
	for _, example := range examples(parsed) {
		scheme, rest, found := strings.Cut(example, "//")
		if !found {
			scheme, rest = "", strings.TrimPrefix(example, "/")
		}
		named, err := url.Parse("//" + rest)
		if err != nil || named.Hostname() == "" {
			continue
		}
		for _, host := range lookalikes(strings.ToLower(named.Hostname())) {
			for _, scheme := range []string{"https:", "http:", strings.ToLower(scheme)} {
				origin := scheme + "//" + host + strings.TrimPrefix(named.Host, named.Hostname())
				if len(scheme) > 1 && pattern.MatchString(origin) {
					return origin
				}
			}
		}
	}
	return ""
}

// lookalikes are names close to host that someone else can register.
func lookalikes(host string) []string {
	names := []string{host + ".other.example"}
	_, notAddress := netip.ParseAddr(host)
	suffix, public := publicsuffix.PublicSuffix(host)
	domain, err := publicsuffix.EffectiveTLDPlusOne(host)
	if notAddress == nil || err != nil || !public && !strings.Contains(suffix, ".") {
		return names
	}
	below := strings.TrimSuffix(host, domain)
	return append(names, host+"x", below+"x"+domain, strings.TrimSuffix(below, ".")+"x"+domain)
}

// examples returns a text for each way through a pattern. A lone "." stands for the dot that was meant.
func examples(part *syntax.Regexp) []string {
	switch part.Op {
	case syntax.OpLiteral:
		return []string{string(part.Rune)}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []string{"."}
	case syntax.OpCharClass:
		return memberOf(part.Rune)
	case syntax.OpCapture:
		return examples(part.Sub[0])
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		var texts []string
		for _, text := range examples(part.Sub[0]) {
			if text == "." && part.Op != syntax.OpQuest {
				text = "a"
			}
			texts = append(texts, strings.Repeat(text, max(part.Min, 1)))
		}
		if part.Op != syntax.OpPlus && part.Min == 0 {
			texts = append(texts, "")
		}
		return texts
	case syntax.OpAlternate:
		var texts []string
		for _, choice := range part.Sub {
			texts = append(texts, examples(choice)...)
		}
		return texts
	}
	texts := []string{""}
	for _, next := range part.Sub {
		var longer []string
		for _, end := range examples(next) {
			for _, start := range texts[:min(len(texts), maxExamples-len(longer))] {
				longer = append(longer, start+end)
			}
		}
		texts = longer
	}
	return texts
}

// memberOf returns a character of an origin that is in a class, which is given as pairs of bounds.
func memberOf(bounds []rune) []string {
	for _, candidate := range "abcdefghijklmnopqrstuvwxyz1234567890-.:/" {
		for pair := range slices.Chunk(bounds, 2) {
			if pair[0] <= candidate && candidate <= pair[1] {
				return []string{string(candidate)}
			}
		}
	}
	return nil
}

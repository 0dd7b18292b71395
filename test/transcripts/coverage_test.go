package transcripts

import (
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// To list component statuses kube-apiserver dials the fixed ports of a scheduler and a controller
// manager. Those are not the tests' own, so that answer is not recorded.
const unrecordable = "list v1/componentstatuses"

// A connection succeeds only as an upgrade, which test/controlplane makes with kubectl, or to an
// address beyond loopback, which the tests of host/internal/resources/builtin redirect.
var connection = regexp.MustCompile(`/(attach|exec|portforward|proxy)$`)

func TestEveryServedVerbHasATranscript(t *testing.T) {
	onlyOnBulkhead(t)
	exercised := successfulRequests(t)
	server := harness.StartBulkhead(t, harness.Options{})
	_, lists, err := server.Client(harness.Admin).Discovery().ServerGroupsAndResources()
	if err != nil || len(lists) == 0 {
		t.Fatalf("discovery gave %d group versions: %v", len(lists), err)
	}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			for _, verb := range resource.Verbs {
				served := verb + " " + path.Join(list.GroupVersion, resource.Name)
				if !exercised.Has(served) && served != unrecordable && !connection.MatchString(served) {
					t.Errorf("no transcript has a successful %s", served)
				}
			}
		}
	}
}

// successfulRequests returns "VERB GROUP/VERSION/RESOURCE" for each success that Bulkhead is held to.
func successfulRequests(t *testing.T) sets.Set[string] {
	resolver := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	variable := regexp.MustCompile(`\$\([^()]+\)`)
	found := sets.New[string]()
	for _, script := range loadScripts(t) {
		for _, step := range script.Steps {
			if len(step.Recorded) == 0 || !strings.HasPrefix(step.Recorded[0], "2") {
				continue
			}
			target, err := url.Parse(variable.ReplaceAllString(step.Target, "1"))
			if err != nil {
				t.Fatalf("%s:%d: %v", script.Path, step.Line, err)
			}
			info, err := resolver.NewRequestInfo(&http.Request{Method: step.Method, URL: target})
			if err == nil && info.IsResourceRequest {
				found.Insert(info.Verb + " " + path.Join(info.APIGroup, info.APIVersion, info.Resource, info.Subresource))
			}
		}
	}
	return found
}

func TestDifferencesAreDeclared(t *testing.T) {
	const page = "../../docs/reference/compatibility.md"
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	anchors := sets.New[string]()
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.+)$`).FindAllStringSubmatch(string(text), -1) {
		anchors.Insert(strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	for _, script := range loadScripts(t) {
		for _, step := range script.Steps {
			for _, mark := range step.Marks {
				if !anchors.Has(mark.Anchor) {
					t.Errorf("%s:%d: %s has no heading with the anchor #%s", script.Path, step.Line, page, mark.Anchor)
				}
			}
		}
	}
}

package catalog

import (
	"context"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
)

// Streamer serves a GET whose answer is a stream of bytes from elsewhere, such as a container's log.
type Streamer interface {
	// NewOptions returns what the query string is read into, in hub form.
	NewOptions() runtime.Object
	Stream(ctx context.Context, name string, options runtime.Object) (rest.ResourceStreamer, error)
}

// TakesSubpath reports whether the path may go on after the subresource's name, as a proxy's does.
func (r *Resource) TakesSubpath() bool {
	if r.Connect == nil {
		return false
	}
	_, takes, _ := r.Connect.NewConnectOptions()
	return takes
}

var verbOfMethod = map[string]string{
	http.MethodDelete: "delete", http.MethodGet: "get", http.MethodPatch: "patch", http.MethodPost: "create",
	http.MethodPut: "update",
}

func connectVerbs(connecter rest.Connecter) []string {
	var verbs []string
	for _, method := range connecter.ConnectMethods() {
		if verb, listed := verbOfMethod[method]; listed {
			verbs = append(verbs, verb)
		}
	}
	slices.Sort(verbs)
	return verbs
}

package delegate

import (
	"fmt"
	"slices"
	"testing"
)

func TestLargeDocumentsGiveWayToRoutes(t *testing.T) {
	routes := []Route{
		{API: API{Group: "a"}, OpenAPIV2: make([]byte, 10), Resources: make([]byte, 5)},
		{API: API{Group: "b"}, OpenAPIV2: make([]byte, 50), Resources: make([]byte, 2)},
	}
	for budget, want := range map[int]string{
		67: "[a 10 5 false b 50 2 false]",
		66: "[a 10 5 false b 0 2 false]",
		7:  "[a 0 5 false b 0 2 false]",
		6:  "[a 0 0 true b 0 2 false]",
	} {
		var got []string
		for _, route := range within(budget, routes) {
			got = append(got, fmt.Sprintf("%s %d %d %v", route.Group, len(route.OpenAPIV2), len(route.Resources), route.Stale))
		}
		if slices.Sort(got); fmt.Sprint(got) != want {
			t.Errorf("within %d bytes: got %v, want %s", budget, got, want)
		}
	}
}

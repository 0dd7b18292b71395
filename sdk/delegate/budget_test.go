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
		67: "[a 10 5 false b 50 2 false] []",
		66: "[a 10 5 false b 0 2 false] [OpenAPI v2 of b/]",
		7:  "[a 0 5 false b 0 2 false] [OpenAPI v2 of b/ OpenAPI v2 of a/]",
		6:  "[a 0 0 true b 0 2 false] [OpenAPI v2 of b/ OpenAPI v2 of a/ discovery of a/]",
	} {
		var got []string
		kept, dropped := within(budget, routes)
		for _, route := range kept {
			got = append(got, fmt.Sprintf("%s %d %d %v",
				route.Group, len(route.OpenAPIV2), len(route.Resources), route.Stale))
		}
		if slices.Sort(got); fmt.Sprint(got, dropped) != want {
			t.Errorf("within %d bytes: got %v %v, want %s", budget, got, dropped, want)
		}
	}
}

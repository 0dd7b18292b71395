package delegate

import (
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

func routeToWire(route Route) *pb.DelegateRoute {
	return &pb.DelegateRoute{
		Api: wire.FromAPI(route.API), Resources: route.Resources, Stale: route.Stale,
		OpenapiV2: route.OpenAPIV2, OpenapiV3Hash: route.OpenAPIV3Hash, Local: route.Local,
	}
}

func userFromWire(encoded *pb.DelegateUser) User {
	user := User{
		Name: string(encoded.GetName()), UID: string(encoded.GetUid()), Groups: wire.ToStrings(encoded.GetGroups()),
	}
	for _, extra := range encoded.GetExtra() {
		if user.Extra == nil {
			user.Extra = map[string][]string{}
		}
		user.Extra[string(extra.GetKey())] = wire.ToStrings(extra.GetValues())
	}
	return user
}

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

func routeFromWire(route *pb.DelegateRoute) Route {
	return Route{
		API: wire.ToAPI[API](route.GetApi()), Resources: route.GetResources(), Stale: route.GetStale(),
		OpenAPIV2: route.GetOpenapiV2(), OpenAPIV3Hash: route.GetOpenapiV3Hash(), Local: route.GetLocal(),
	}
}

func userToWire(user User) *pb.DelegateUser {
	encoded := &pb.DelegateUser{Name: []byte(user.Name), Uid: []byte(user.UID), Groups: wire.FromStrings(user.Groups)}
	for key, values := range user.Extra {
		encoded.Extra = append(encoded.Extra, &pb.DelegateUser_Extra{
			Key: []byte(key), Values: wire.FromStrings(values),
		})
	}
	return encoded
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

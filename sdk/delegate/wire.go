package delegate

import pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"

func each[From, To any](values []From, convert func(From) To) []To {
	if len(values) == 0 {
		return nil
	}
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

func toBytes(text string) []byte { return []byte(text) }
func toText(data []byte) string  { return string(data) }

func apiToWire(api API) *pb.DelegateAPI {
	return &pb.DelegateAPI{Group: api.Group, Version: api.Version, GroupPriority: api.GroupPriority, VersionPriority: api.VersionPriority}
}

func apiFromWire(api *pb.DelegateAPI) API {
	return API{Group: api.GetGroup(), Version: api.GetVersion(), GroupPriority: api.GetGroupPriority(), VersionPriority: api.GetVersionPriority()}
}

func routeToWire(route Route) *pb.DelegateRoute {
	return &pb.DelegateRoute{
		Api: apiToWire(route.API), Resources: route.Resources, Stale: route.Stale,
		OpenapiV2: route.OpenAPIV2, OpenapiV3Hash: route.OpenAPIV3Hash, Local: route.Local,
	}
}

func routeFromWire(route *pb.DelegateRoute) Route {
	return Route{
		API: apiFromWire(route.GetApi()), Resources: route.GetResources(), Stale: route.GetStale(),
		OpenAPIV2: route.GetOpenapiV2(), OpenAPIV3Hash: route.GetOpenapiV3Hash(), Local: route.GetLocal(),
	}
}

func userToWire(user User) *pb.DelegateUser {
	wire := &pb.DelegateUser{Name: []byte(user.Name), Uid: []byte(user.UID), Groups: each(user.Groups, toBytes)}
	for key, values := range user.Extra {
		wire.Extra = append(wire.Extra, &pb.DelegateUser_Extra{Key: []byte(key), Values: each(values, toBytes)})
	}
	return wire
}

func userFromWire(wire *pb.DelegateUser) User {
	user := User{Name: string(wire.GetName()), UID: string(wire.GetUid()), Groups: each(wire.GetGroups(), toText)}
	for _, extra := range wire.GetExtra() {
		if user.Extra == nil {
			user.Extra = map[string][]string{}
		}
		user.Extra[string(extra.GetKey())] = each(extra.GetValues(), toText)
	}
	return user
}

package openapi

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/kube-openapi/pkg/aggregator"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
)

// partTimeout bounds the making of a published document. It is no one request's, since many may
// be waiting for the same build.
const partTimeout = 30 * time.Second

// library is every document of one snapshot, built or not.
type library struct {
	// v2 is builtinV2 with the published parts merged in.
	v2, builtinV2 *document
	// v3 is keyed by the path below /openapi/v3/, such as "apis/apps/v1".
	v3       map[string]*document
	index    func() ([]byte, error)
	modified time.Time
}

// newLibrary takes over each document of previous, which may be nil, whose hash still holds.
func newLibrary(snapshot *groupversions.Snapshot, previous *library, builder *builder, logger hclog.Logger) *library {
	if previous == nil {
		previous = &library{}
	}
	build, sections := buildFingerprint(), sectionsOf(snapshot)
	l := &library{v3: map[string]*document{}, modified: time.Now()}
	index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
	addV3 := func(path, hash string, buildJSON func() ([]byte, error)) {
		l.v3[path] = keep(previous.v3[path], newDocument(hash, buildJSON, handler3.ToV3ProtoBinary))
		index.Paths[path] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: hashedURL(path, hash)}
	}
	var hashes []string
	for _, s := range sections {
		hash := hashOf(build, s.path, s.fingerprint)
		hashes = append(hashes, hash)
		addV3(s.path, hash, func() ([]byte, error) { return builder.v3(s) })
	}
	buildV2 := func() ([]byte, error) { return builder.v2(sections) }
	builtin := keep(previous.builtinV2, newDocument(hashOf(hashes...), buildV2, v2Protobuf))
	l.builtinV2, l.v2 = builtin, builtin

	var parts []*groupversions.Entry
	for _, group := range snapshot.Groups {
		for _, entry := range group.Versions {
			if entry.OpenAPI == nil {
				continue
			}
			path := "apis/" + entry.String()
			hash := hashOf(build, path, entry.OpenAPI.Hash())
			if entry.OpenAPI.V3 != nil {
				addV3(path, hash, func() ([]byte, error) { return inTime(entry.OpenAPI.V3) })
			}
			if entry.OpenAPI.V2 != nil {
				parts, hashes = append(parts, entry), append(hashes, hash)
			}
		}
	}
	if len(parts) > 0 {
		merge := func() ([]byte, error) { return mergeV2(builtin, parts, logger) }
		l.v2 = keep(previous.v2, newDocument(hashOf(hashes...), merge, v2Protobuf))
	}
	l.index = sync.OnceValues(func() ([]byte, error) { return json.Marshal(index) })
	return l
}

func keep(old, fresh *document) *document {
	if old != nil && old.hash == fresh.hash {
		return old
	}
	return fresh
}

func inTime[Document any](build func(context.Context) (Document, error)) (Document, error) {
	ctx, cancel := context.WithTimeout(context.Background(), partTimeout)
	defer cancel()
	return build(ctx)
}

// mergeV2 adds parts in order. The earlier of two equal paths wins, and a definition that differs
// from an earlier one of its name is renamed.
func mergeV2(builtin *document, parts []*groupversions.Entry, logger hclog.Logger) ([]byte, error) {
	base, err := builtin.json()
	if err != nil {
		return nil, err
	}
	text, err := base.unpack()
	if err != nil {
		return nil, err
	}
	merged := &spec.Swagger{}
	if err := merged.UnmarshalJSON(text); err != nil {
		return nil, err
	}
	for _, entry := range parts {
		part, err := inTime(entry.OpenAPI.V2)
		if err == nil {
			err = aggregator.MergeSpecsIgnorePathConflictRenamingDefinitionsAndParameters(merged, part)
		}
		if err != nil {
			logger.Warn("leaving a group version out of OpenAPI v2", "version", entry.String(), "error", err)
		}
	}
	return merged.MarshalJSON()
}

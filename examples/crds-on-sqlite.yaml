# A control plane for custom resources, with its data in one SQLite file.
#
#   bulkhead serve --config examples/crds-on-sqlite.yaml --data-dir ./data
#
# It keeps the cacher, flow control, garbage collection and namespace deletion. With no Pods to
# reach, it needs no cluster IPs and no extension servers.
plugins:
  storage: {use: storage-sqlite}
  aggregator: {enabled: false}
  allocator: {enabled: false}

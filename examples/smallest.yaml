# The host and storage alone: two processes.
#
#   bulkhead serve --config examples/smallest.yaml --data-dir ./data
#
# Lists and watches read storage, no request is limited, and nothing collects garbage or finishes
# deleting a namespace. Only headless and ExternalName Services can be created.
plugins:
  storage: {use: storage-etcd}
  aggregator: {enabled: false}
  allocator: {enabled: false}
  cacher: {enabled: false}
  controllers: {enabled: false}
  flowcontrol: {enabled: false}

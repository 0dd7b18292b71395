# Objects that Bulkhead and kube-apiserver hand to each other through etcd: some plain kinds, and
# those whose key prefix or stored version differs from what their URL says.
- resource: configmaps
  namespaced: true
  prefix: configmaps
  object: {apiVersion: v1, kind: ConfigMap, data: {b: "2", a: "ü"}, binaryData: {c: AAE=}}
- resource: secrets
  namespaced: true
  prefix: secrets
  object: {apiVersion: v1, kind: Secret, stringData: {a: b}}
- resource: namespaces
  prefix: namespaces
  object: {apiVersion: v1, kind: Namespace}
- resource: pods
  namespaced: true
  prefix: pods
  object: {apiVersion: v1, kind: Pod, spec: {containers: [{name: web, image: web, resources: {limits: {cpu: 500m}}}]}}
- resource: nodes
  prefix: minions
  object: {apiVersion: v1, kind: Node}
- resource: endpoints
  namespaced: true
  prefix: services/endpoints
  object: {apiVersion: v1, kind: Endpoints}
- resource: services
  namespaced: true
  prefix: services/specs
  object: {apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: example.com}}
- resource: replicationcontrollers
  namespaced: true
  prefix: controllers
  object:
    apiVersion: v1
    kind: ReplicationController
    spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}
- resource: events
  namespaced: true
  prefix: events
  leased: true
  object: {apiVersion: v1, kind: Event, involvedObject: {kind: Pod, namespace: default, name: web}, reason: Started}
- resource: events
  namespaced: true
  prefix: events
  leased: true
  object:
    apiVersion: events.k8s.io/v1
    kind: Event
    regarding: {kind: Pod, namespace: default, name: web}
    eventTime: "2026-01-02T03:04:05.000006Z"
    type: Normal
    reason: Started
    action: Start
    reportingController: example.com/test
    reportingInstance: test
- resource: deployments
  namespaced: true
  prefix: deployments
  object:
    apiVersion: apps/v1
    kind: Deployment
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
- resource: horizontalpodautoscalers
  namespaced: true
  prefix: horizontalpodautoscalers
  object:
    apiVersion: autoscaling/v1
    kind: HorizontalPodAutoscaler
    spec: {maxReplicas: 3, targetCPUUtilizationPercentage: 50, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
- resource: ingresses
  namespaced: true
  prefix: ingress
  object: {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}
- resource: clusterroles
  prefix: clusterroles
  object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
- resource: devicetaintrules
  prefix: devicetaintrules
  object: {apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, spec: {taint: {key: example.com/broken, effect: NoSchedule}}}
- resource: storageversionmigrations
  prefix: storageversionmigrations
  object: {apiVersion: storagemigration.k8s.io/v1, kind: StorageVersionMigration, spec: {resource: {group: apps, resource: deployments}}}

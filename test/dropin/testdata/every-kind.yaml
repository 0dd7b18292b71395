# An object of every stored kind, in the order they are made. Each server makes them once, with its
# own $(batch) and $(number). The batch is also the namespace.
- {apiVersion: v1, kind: Namespace, metadata: {name: $(batch)},
   spec: {}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default},
   secrets: [{name: s, namespace: dropped}]}
- {apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: $(batch)},
   spec: {signerName: example.com/signer, usages: [client auth], request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTk1FRUNBUUF3RGpFTU1Bb0dBMVVFQXd3RGIyNWxNQ293QlFZREsyVndBeUVBTHFoN2xxL3RHbzFNK2tWdQpLK0pUNVBYSHJjZ1lMOWxJcEk5N1laUEprVjZnQURBRkJnTXJaWEFEUVFDa0dJczV5YTBlb0QxOGtGU29yUkF3ClFNcTBnV3RjREVTU2R1MGhnRlpKaUlWRGlFWi9ZQUNwZ2Z2SEJSSy9BRExycXNiZEVTK3ZmZnM1ZVNsbVFNc0oKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $(batch)},
   roleRef: {kind: ClusterRole, name: absent}, subjects: [{kind: User, name: unused}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $(batch)},
   rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
- {apiVersion: certificates.k8s.io/v1, kind: ClusterTrustBundle, metadata: {name: $(batch)},
   spec: {trustBundle: "-----BEGIN CERTIFICATE-----\nMIIBNDCB56ADAgECAhRzrip5WxEnB4HMVSEA9t3XEKGEizAFBgMrZXAwDzENMAsG\nA1UEAwwEcm9vdDAgFw0yNjEyMjUxMDA1MzRaGA8yMTI2MTIwMTEwMDUzNFowDzEN\nMAsGA1UEAwwEcm9vdDAqMAUGAytlcAMhAC6oe5av7RqNTPpFbiviU+T1x63IGC/Z\nSKSPe2GTyZFeo1MwUTAdBgNVHQ4EFgQUHP4rjyO/iobbdP/sEe0eTtDFqtAwHwYD\nVR0jBBgwFoAUHP4rjyO/iobbdP/sEe0eTtDFqtAwDwYDVR0TAQH/BAUwAwEB/zAF\nBgMrZXADQQAIeySzo/+Fzv+7DoQ8N5Yrd1KgorFGoKdDyNr1WDMgrTL9fy7B2Uz5\ndFhcbQ1cVnhS7nNHSAd4WGN16362d7gF\n-----END CERTIFICATE-----\n"}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: one},
   data: {a: "1"}, binaryData: {b: AAE=}}
- {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: one},
   revision: 1, data: {a: 1}}
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: one},
   spec: {schedule: "0 * * * *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}}}}}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: $(batch)},
   spec: {attachRequired: false}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: $(batch)},
   spec: {drivers: [{name: example.com, nodeID: node}]}}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: one},
   storageClassName: fast, capacity: 1Gi}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: one},
   spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: one},
   spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: $(batch)},
   spec: {selectors: [{cel: {expression: "true"}}]}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, metadata: {name: $(batch)},
   spec: {deviceSelector: {driver: example.com}, taint: {key: example.com/broken, effect: NoSchedule, timeAdded: "2001-01-01T00:00:00Z"}}}
- {apiVersion: v1, kind: Endpoints, metadata: {name: one},
   subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: one},
   addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}], ports: [{port: 80}]}
- {apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: two},
   eventTime: "2001-01-01T00:00:00.000000Z", regarding: {kind: Pod, namespace: $(batch), name: web}, reason: Started, action: Start, note: it started, type: Normal, reportingController: example.com/agent, reportingInstance: agent-1}
- {apiVersion: v1, kind: Event, metadata: {name: one},
   involvedObject: {kind: Pod, namespace: $(batch), name: web, uid: u1, apiVersion: v1, resourceVersion: r1, fieldPath: spec}, reason: Started, message: it started, type: Normal, source: {component: kubelet}, count: 1}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: $(batch)},
   spec: {priorityLevelConfiguration: {name: absent}}}
- {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: two},
   spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: one},
   spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3}}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: $(batch)},
   spec: {controller: example.com/ingress}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: one},
   spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}
- {apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.$(number)},
   spec: {parentRef: {group: example.com, resource: widgets, name: main}}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: one},
   spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: one},
   spec: {holderIdentity: first, renewTime: "2001-01-01T00:00:00.000001Z"}}
- {apiVersion: v1, kind: LimitRange, metadata: {name: one},
   spec: {limits: [{type: Container, max: {cpu: "2"}}]}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicy, metadata: {name: $(batch)},
   spec: {matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}]}, reinvocationPolicy: Never, mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/spec'}]"}}]}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicyBinding, metadata: {name: $(batch)},
   spec: {policyName: absent}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: $(batch)},
   webhooks: [{name: idle.example.com, clientConfig: {service: {namespace: $(batch), name: none}}, sideEffects: None, admissionReviewVersions: [v1]}]}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: one},
   spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}}
- {apiVersion: v1, kind: Node, metadata: {name: $(batch)},
   spec: {podCIDR: 192.0.2.0/24}, status: {capacity: {cpu: "4"}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: one},
   spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, dataSource: {kind: PersistentVolumeClaim, name: origin}}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: $(batch)},
   spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}}
- {apiVersion: certificates.k8s.io/v1, kind: PodCertificateRequest, metadata: {name: one},
   spec: {signerName: example.com/signer, podName: web, podUID: u1, serviceAccountName: default, serviceAccountUID: u2, nodeName: node, nodeUID: u3, stubPKCS10Request: MH8wMwIBADAAMCowBQYDK2VwAyEALqh7lq/tGo1M+kVuK+JT5PXHrcgYL9lIpI97YZPJkV6gADAFBgMrZXADQQAoatyJ+vzKPh8tvU+wDorpBGfqx0gWbRMF6fKjGh23BB8+LcaruZgCnONF+9+ObdBzveJSp+oEQWj/rCU07+wO}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: one},
   spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}
- {apiVersion: v1, kind: Pod, metadata: {name: one},
   spec: {containers: [{name: app, image: "app:1"}]}}
- {apiVersion: v1, kind: PodTemplate, metadata: {name: one},
   template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}]}}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $(batch)},
   value: 10}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: $(batch)},
   spec: {type: Limited, limited: {nominalConcurrencyShares: 1, limitResponse: {type: Reject}}}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: one},
   spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
- {apiVersion: v1, kind: ReplicationController, metadata: {name: one},
   spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: one},
   spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: one},
   spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}}
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: one},
   spec: {hard: {count/gadgets.example.com: "2"}}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: $(batch)},
   spec: {driver: example.com, nodeName: node, pool: {name: main, generation: 1, resourceSliceCount: 1}}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: one},
   roleRef: {kind: ClusterRole, name: absent}, subjects: [{kind: User, name: unused}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: one},
   rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: $(batch)},
   handler: runc}
- {apiVersion: v1, kind: Secret, metadata: {name: one},
   data: {a: MQ==}}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: $(batch)},
   spec: {cidrs: ["2001:db8:$(number)::/112"]}}
- {apiVersion: v1, kind: Service, metadata: {name: one},
   spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: one},
   spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $(batch)},
   provisioner: example.com/disk}
- {apiVersion: storagemigration.k8s.io/v1, kind: StorageVersionMigration, metadata: {name: $(batch)},
   spec: {resource: {group: example.com, resource: widgets}}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $(batch)},
   spec: {matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}]}, validations: [{expression: "true"}]}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $(batch)},
   spec: {policyName: absent, validationActions: [Deny]}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $(batch)},
   webhooks: [{name: idle.example.com, clientConfig: {service: {namespace: $(batch), name: none}}, sideEffects: None, admissionReviewVersions: [v1]}]}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: $(batch)},
   spec: {attacher: example.com, nodeName: node, source: {persistentVolumeName: disk}}}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: $(batch)},
   driverName: example.com, parameters: {iops: "100"}}
- {apiVersion: coordination.k8s.io/v1beta1, kind: LeaseCandidate, metadata: {name: one},
   spec: {leaseName: one, binaryVersion: 1.37.0, emulationVersion: 1.37.0, strategy: OldestEmulationVersion}}
- {apiVersion: scheduling.k8s.io/v1beta1, kind: Workload, metadata: {name: one},
   spec: {podGroupTemplates: [{name: main, schedulingPolicy: {gang: {minCount: 2}}}]}}
- {apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: one},
   spec: {schedulingPolicy: {gang: {minCount: 2}}}}
- {apiVersion: resource.k8s.io/v1beta1, kind: ResourceClaim, metadata: {name: two},
   spec: {devices: {requests: [{name: gpu, deviceClassName: gpu}]}}}
- {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$(batch).example.org},
   spec: {group: $(batch).example.org, version: v1, groupPriorityMinimum: 100, versionPriority: 10}}
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$(batch).example.com},
   spec: {group: $(batch).example.com, scope: Namespaced, names: {plural: things, kind: Thing},
     versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
- {apiVersion: $(batch).example.com/v1, kind: Thing, metadata: {name: one}, spec: {size: 3, words: [ü, "<b>"]}}

apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- {level: None, namespaces: [audit], resources: [{resources: [limitranges]}]}
- {level: Metadata, namespaces: [audit], resources: [{resources: [secrets]}]}
- {level: Request, namespaces: [audit], resources: [{resources: [pods, endpoints]}], omitStages: [RequestReceived]}
- {level: RequestResponse, namespaces: [audit], omitStages: [RequestReceived], omitManagedFields: true}
- {level: Metadata, users: [dave], nonResourceURLs: [/api], omitStages: [RequestReceived]}

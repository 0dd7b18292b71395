apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: websites
webhooks:
  - name: mutate.websites.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: system, name: operator, path: /mutate-example-com-v1-website}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], resources: [websites], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: websites
webhooks:
  - name: validate.websites.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: system, name: operator, path: /validate-example-com-v1-website}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], resources: [websites], operations: [CREATE, UPDATE]}

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websites.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Website, listKind: WebsiteList, plural: websites, singular: website}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [pages]
              properties:
                title: {type: string}
                pages:
                  type: array
                  x-kubernetes-list-type: set
                  items: {type: string, pattern: "^[a-z]+$", maxLength: 63}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}

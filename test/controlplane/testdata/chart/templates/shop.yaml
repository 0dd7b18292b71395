apiVersion: example.com/v1
kind: Widget
metadata: {name: shop}
spec:
  version: {{ .Values.version }}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      nodeSelector: {pool: general}
      containers:
        - name: web
          image: web:{{ .Values.version }}

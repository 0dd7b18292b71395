{{- range list "post-install" "pre-upgrade" "post-rollback" "pre-delete" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ . }}
  annotations:
    helm.sh/hook: {{ . }}
spec:
  template:
    spec:
      nodeSelector: {pool: general}
      restartPolicy: Never
      containers: [{name: hook, image: hook}]
{{- end }}

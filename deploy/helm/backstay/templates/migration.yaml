{{- with (include "backstay.workloads" . | fromYaml).migrate }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "backstay.metadata" . | nindent 2 }}
  {{- include "backstay.migrationHook" 0 | nindent 2 }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: {{ int $.Values.migrationDeadlineSeconds }}
  template:
    metadata: {{- include "backstay.podMetadata" (list $ .) | nindent 6 }}
    spec:
      {{- include "backstay.pod" (list $ .) | nindent 6 }}
      restartPolicy: Never
      containers:
        - args: [migrate]
          {{- include "backstay.container" (list $ .) | nindent 10 }}
{{- end }}

{{- range $name, $gateway := .Values.gateways }}
{{- $fullName := printf "%s-%s" (include "fuseone.name" $ | trunc 34 | trimSuffix "-") (printf "gateway-%s" $name) }}
{{- $labels := printf "%s\napp.kubernetes.io/component: gateway-%s" (include "fuseone.labels" $) $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $fullName }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int (dig "replicas" 2 $gateway) }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "fuseone.pod" $ | nindent 6 }}
      # 5 s to leave the Service, 25 for open requests, and 5 to record those that are cut off.
      terminationGracePeriodSeconds: 35
      containers:
        - name: gateway
          {{- include "fuseone.container" $ | nindent 10 }}
          args: {{ concat (list "gateway" "--agent" ($gateway.agent | default $name) "--listen" "0.0.0.0:8402") (dig "args" (list "--hold-keys") $gateway | toStrings) | toJson }}
          env:
            - name: FUSEONE_URL
              value: http://{{ include "fuseone.name" $ }}:{{ int $.Values.service.port }}
          envFrom:
            - secretRef:
                name: {{ quote $gateway.secret }}
          ports:
            - name: http
              containerPort: 8402
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $fullName }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - name: http
      port: 8402
      targetPort: http
{{- end }}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  # No replicas: the autoscaler sets them.
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: app
          image: lab/web:v1
          readinessProbe:
            httpGet:
              path: /healthz
              port: 80
            periodSeconds: 1
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m

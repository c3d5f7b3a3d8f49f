apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  # Without "track", it selects the pods of both Deployments.
  selector:
    app: app
  ports:
    - port: 80

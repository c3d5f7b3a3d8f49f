# The Gateway that the tests' routes attach to. Traefik serves it, with the settings of traefik.yaml.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: { name: traefik }
spec: { controllerName: traefik.io/gateway-controller }
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: { name: lab, namespace: default }
spec:
  gatewayClassName: traefik
  listeners: [{ name: web, protocol: HTTP, port: 8000, allowedRoutes: { namespaces: { from: All } } }]
---
# Traefik stands in for ingress-nginx, whose annotations it implements.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: { name: nginx }
spec: { controller: k8s.io/ingress-nginx }

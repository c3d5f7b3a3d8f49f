# No request goes to this address: the model is the transport.
current-context: model
clusters: [{ name: model, cluster: { server: "http://model.invalid" } }]
contexts: [{ name: model, context: { cluster: model, namespace: shop } }]

# The part of the kubelets' configuration that both providers share; each appends its own.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failSwapOn: false
# The disk is the machine's: how full it is says nothing about the tests.
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 100Mi }
# Tests run side by side, and must not queue behind each other.
maxPods: 200
kubeAPIQPS: 500
kubeAPIBurst: 1000
eventRecordQPS: 500
eventBurst: 1000
registryPullQPS: 500
registryBurst: 1000
serializeImagePulls: false
# A node lists only its 50 largest images otherwise, and the tests make more.
nodeStatusMaxImages: -1

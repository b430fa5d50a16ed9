# One node with three GPUs, and a gang whose two pods each claim one that has at least 32 GiB.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: "32", memory: 256Gi}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.nvidia.com'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-1-gpus}
spec:
  driver: gpu.nvidia.com
  nodeName: gpu-1
  pool: {name: gpu-1, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {productName: {string: Tesla T4}}, capacity: {memory: {value: 16Gi}}}
    - {name: gpu-1, attributes: {productName: {string: NVIDIA A100}}, capacity: {memory: {value: 40Gi}}}
    - {name: gpu-2, attributes: {productName: {string: NVIDIA A100}}, capacity: {memory: {value: 40Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large-gpu}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel: {expression: "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('32Gi')) >= 0"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
spec:
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          resourceClaims:
            - {name: gpu, resourceClaimTemplateName: large-gpu}
          containers:
            - name: main
              image: trainer
              resources:
                requests: {cpu: "4"}
                claims: [{name: gpu}]

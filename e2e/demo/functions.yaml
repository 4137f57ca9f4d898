# `make example` builds the image.
apiVersion: corelane.dev/v1alpha1
kind: Function
metadata: {name: hello, namespace: demo}
spec:
  image: oci:../../target/e2e/images/hello
  memory: 128Mi
  minWarm: 2
---
# It computes for 300 ms, and has no sandbox until its first call.
apiVersion: corelane.dev/v1alpha1
kind: Function
metadata: {name: crunch, namespace: demo}
spec:
  image: oci:../../target/e2e/images/hello
  args: [functions.hello.crunch]
  env: [{name: CPU_MS, value: "300"}]
  memory: 128Mi

# `make demo` builds the image. After that:
#   sudo target/release/corelane serve -f e2e/demo/functions.yaml
#   target/release/corelane invoke demo/hello -d Ada
apiVersion: corelane.dev/v1alpha1
kind: Function
metadata: {name: hello, namespace: demo}
spec:
  image: oci:../../target/e2e/images/hello
  memory: 128Mi
  minWarm: 1
---
apiVersion: corelane.dev/v1alpha1
kind: Function
metadata: {name: short, namespace: demo}
spec:
  image: oci:../../target/e2e/images/hello
  args: [functions.hello.crunch]
  env: [{name: CPU_MS, value: "20"}]
  memory: 128Mi
---
apiVersion: corelane.dev/v1alpha1
kind: Function
metadata: {name: medium, namespace: demo}
spec:
  image: oci:../../target/e2e/images/hello
  args: [functions.hello.crunch]
  env: [{name: CPU_MS, value: "100"}]
  memory: 128Mi
---
apiVersion: corelane.dev/v1alpha1
kind: Function
metadata: {name: long, namespace: demo}
spec:
  image: oci:../../target/e2e/images/hello
  args: [functions.hello.crunch]
  env: [{name: CPU_MS, value: "500"}]
  memory: 128Mi

# `make demo` builds the image. After that:
#   sudo target/release/corelane serve -f e2e/demo/functions.yaml
#   target/release/corelane invoke demo/hello -d Ada
apiVersion: corelane.dev/v1alpha1
kind: Function
metadata: {name: hello, namespace: demo}
spec:
  image: oci:../../target/e2e/images/hello
  memory: 128Mi
  minWarm: 2

# Specs that the loader (cases.rs) and the API server (e2e/tests/operator) must judge alike.
# Each is the inside of a mapping. A Function gets an image unless it has one. The Secret s and
# the ConfigMap c exist, with the key k. A refusal must name the field that it is listed under.
Function:
  accepted:
    - ""
    - "image: registry.example.com:5000/a/b_c__d--e.f:V1.4-rc_1"
    - "image: app:1@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
    - "protocol: HTTP, command: [a], args: ['', '1', $(PORT)], minWarm: 1000"
    - "memory: 4Mi, timeout: 1ms, startupTimeout: 24h"
    - "memory: 1.5Gi, timeout: 1m30.5s, minWarm: 2.0"
    - "concurrency: 1000, maxSandboxes: 1, idleTimeout: 1h, whenIdle: Throttled"
    - "readinessPath: '/actuator/health?group=a%20b', whenIdle: Frozen"
    - "memory: 268435456"
    - "memory: '268435456'"
    - "memory: 1e9"
    - "memory: 1024Ti, timeout: 1000µs"
    - "memory: '4194303.5'"
    - "memory: null, env: null, timeout: ~"
    - "env: [{name: a.b-c}, {name: A, value: ''}, {name: A, value: '1'}, {name: port, value: x}]"
    - "env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]"
    - "env: [{name: A, value: null, valueFrom: {configMapKeyRef: {name: x, key: .k, optional: yes}}}]"
    - "envFrom: [{secretRef: {name: s}}, {prefix: APP_, configMapRef: {name: c}}]"
    - "serviceAccountName: a.b, mounts: [{path: /a, serviceAccountToken: {audience: 'api://x'}}]"
    - "mounts: [{path: /a, serviceAccountToken: {audience: x, expirationSeconds: 600, path: t}}]"
    - "mounts: [{path: /a, secret: {name: s}}, {path: /ab, configMap: {name: c}}]"
    - "mounts: [{path: /tmp/.a, secret: {name: s, items: [{key: k, path: a}, {key: k, path: b}]}}]"
  refused:
    image:
      - "image: null"
      - "image: ''"
      - "image: 1"
      - "image: App"
      - "image: 'https://example.com/app'"
      - "image: 'app:'"
      - "image: 'app '"
      - 'image: "app\n"'
      - "image: app@sha256:abc"
    memroy: ["memroy: 1Gi"]
    protocol: ["protocol: gRPC", "protocol: http", "protocol: {HTTP: {}}"]
    command: ["command: run.sh", "command: [1]", "command: [null]", "command: [on]"]
    memory:
      - "memory: 256"
      - "memory: 256m"
      - "memory: 256MB"
      - "memory: 256mi"
      - "memory: 256 Mi"
      - "memory: -1Gi"
      - "memory: 4194303"
      - "memory: 4095Ki"
      - "memory: 1025Ti"
      - "memory: 99999999999999999999999Ti"
      - "memory: .5Gi"
      - "memory: '1e9'"
      - "memory: true"
      - "memory: 5000000.5"
    timeout:
      - "timeout: 60"
      - "timeout: '60'"
      - "timeout: 0s"
      - "timeout: -1s"
      - "timeout: 999us"
      - "timeout: 24h1ns"
      - "timeout: 1d"
      - "timeout: 60S"
      - "timeout: 9999999999999999999999h"
    concurrency: ["concurrency: 0", "concurrency: 1001", "concurrency: many"]
    maxSandboxes: ["maxSandboxes: 0", "maxSandboxes: '2'"]
    idleTimeout: ["idleTimeout: 0s", "idleTimeout: 60"]
    whenIdle: ["whenIdle: throttled", "whenIdle: Running"]
    readinessPath: ["readinessPath: ready", "readinessPath: '/a b'", "readinessPath: 'http://a/b'"]
    minWarm: ["minWarm: -1", "minWarm: 1001", "minWarm: 1.5", "minWarm: '1'"]
    env:
      - "env: {A: b}"
      - "env: [A=b]"
      - "env: [[A, b, null]]"
      - "env: [{value: b}]"
      - "env: [{name: A=b}]"
      - "env: [{name: PORT, value: '80'}]"
      - "env: [{name: A, value: 1}]"
      - "env: [{name: A, value: no}]"
      - "env: [{name: A, valueFrom: {}}]"
      - "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"
      - "env: [{name: A, value: b, valueFrom: {secretKeyRef: {name: s, key: k}}}]"
      - "env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: ..}}}]"
      - "env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k, namespace: other}}}]"
    envFrom:
      - "envFrom: [{}]"
      - "envFrom: [{secretRef: {name: s}, configMapRef: {name: c}}]"
      - "envFrom: [{secretRef: {name: other/s}}]"
    serviceAccountName:
      - "serviceAccountName: other/a"
      - "serviceAccountName: 'other:a'"
    mounts:
      - "mounts: [{path: /a}]"
      - "mounts: [{path: /a, serviceAccountToken: {}}]"
      - "mounts: [{path: /a, serviceAccountToken: {audience: ''}}]"
      - "mounts: [{path: /a, serviceAccountToken: {audience: x, expirationSeconds: 599}}]"
      - "mounts: [{path: /a, serviceAccountToken: {audience: x, path: ../t}}]"
      - "mounts: [{path: /a, serviceAccountToken: {audience: x}, secret: {name: s}}]"
      - "mounts: [{path: a, secret: {name: s}}]"
      - "mounts: [{path: /, secret: {name: s}}]"
      - "mounts: [{path: /tmp, secret: {name: s}}]"
      - "mounts: [{path: /proc/a, secret: {name: s}}]"
      - "mounts: [{path: /a/../b, secret: {name: s}}]"
      - "mounts: [{path: /a, secret: {name: s}}, {path: /a, configMap: {name: c}}]"
      - "mounts: [{path: /a/b, secret: {name: s}}, {path: /a, configMap: {name: c}}]"
      - "mounts: [{path: /a, secret: {name: s, items: [{key: k, path: ../b}]}}]"
      - "mounts: [{path: /a, secret: {name: s, items: [{key: k, path: b}, {key: k, path: b}]}}]"
    imagePullSecrets: ["imagePullSecrets: [s]", "imagePullSecrets: [{name: S}]"]
FunctionPolicy:
  accepted:
    - ""
    - "strategy: FIFO, historySize: 1, fairChoiceWindow: 2m, memoryPool: 8Gi"
    - "strategy: Shared, nodeSelector: {example.com/pool: a-1, empty: ''}"
    - "nodeSelector: {}, egress: {allow: []}, queue: {}"
    - "credentialProviders: [{registries: ['*']}, {registries: [a.io/b], namespaces: [c]}]"
    - "queue: {maxCalls: 1, maxBytes: 1Ki, maxWait: 1s}"
    - "egress: {allow: [{address: 10.0.0.1}, {address: 10.0.0.0/8}, {address: 0.0.0.0/0}]}"
    - "egress: {allow: [{address: 'fd00::/8'}, {address: 'FD00:0::1'}]}"
    - "egress: {allow: [{service: {namespace: db, name: postgres}}]}"
    - "allowRoot: {namespaces: [legacy, team-2]}"
    - "allowThrottled: {namespaces: [shop]}"
    - "egress: {allow: [{address: 10.0.0.1, namespaces: [a], ports: [5432]}]}"
    - "egress: {private: ['2001:db8::/48', 203.0.113.0/24]}"
    - "namespaces: [a, b], spillOver: false"
    - "registries: ['*', ghcr.io/acme/team_1, '*.example.com:5000', '10.0.0.1:5000']"
    - "limits: {functionMemory: 1Gi, namespaceMemory: 4Gi}"
    - "limits: {namespaceQueuePercent: 1, namespaceCoresPercent: 100}"
    - "runtime: {name: io.containerd.runsc.v1}"
    - "runtime: {binary: /usr/bin/crun}"
  refused:
    namespaces: ["namespaces: a", "namespaces: ['*']"]
    registries:
      - "registries: ['https://ghcr.io']"
      - "registries: [ghcr.io/]"
      - "registries: ['ghcr.io/*']"
      - "registries: ['ghcr.io/a:1']"
    credentialProviders:
      - "credentialProviders: [{namespaces: [a]}]"
    limits:
      - "limits: {functionMemory: 1GB}"
      - "limits: {namespaceQueuePercent: 0}"
      - "limits: {namespaceCoresPercent: '50%'}"
    runtime: ["runtime: gvisor", "runtime: {name: runsc}", "runtime: {binary: crun}"]
    spillOver: ["spillOver: 1"]
    strategy: ["strategy: fifo", "strategy: LIFO", "strategy: ''", "strategy: 1"]
    historySize: ["historySize: 0", "historySize: 10001"]
    fairChoiceWindow: ["fairChoiceWindow: 60"]
    memoryPool: ["memoryPool: 8GB", "memoryPool: 0"]
    nodeSelector:
      - "nodeSelector: {gpu: true}"
      - "nodeSelector: {'a b': c}"
      - "nodeSelector: {a: 'b c'}"
      - "nodeSelector: {matchLabels: {a: b}}"
    queue: ["queue: {maxCalls: 0}", "queue: {maxcalls: 1}", "queue: {maxBytes: 1}", "queue: []"]
    allowThrottled: ["allowThrottled: true", "allowThrottled: {namespaces: ['*']}"]
    allowRoot: ["allowRoot: true", "allowRoot: {}", "allowRoot: {namespaces: ['*']}"]
    egress:
      - "egress: {allow: [10.0.0.0/8]}"
      - "egress: {allow: [{}]}"
      - "egress: {allow: [{address: 10.0.0.1, ports: [65536]}]}"
      - "egress: {allow: [{address: 10.0.0.1, namespaces: a}]}"
      - "egress: {allow: [{address: 10.0.0.1/8}]}"
      - "egress: {allow: [{address: 10.0.0.0/33}]}"
      - "egress: {allow: [{address: 10.0.0.0/08}]}"
      - "egress: {allow: [{address: 010.0.0.1}]}"
      - "egress: {allow: [{address: '::ffff:10.0.0.1'}]}"
      - "egress: {allow: [{address: 'fe80::1%eth0'}]}"
      - "egress: {allow: [{address: db.example.com}]}"
      - "egress: {allow: [{service: {name: postgres}}]}"
      - "egress: {allow: [{address: 10.0.0.1, service: {namespace: db, name: postgres}}]}"
